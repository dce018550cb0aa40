//! A short, repeatable run of every fuzz target, which needs no libFuzzer.

use std::fs;

use fastrand::Rng;

use super::*;

const MUTATIONS_PER_SEED: usize = 150;
/// Text that tends to trip parsers, for inserting into seeds.
const AWKWARD_TEXTS: [&str; 16] =
    ["\"", "'", "\\", "[", "]", "{", "}", "\n", ": ", "&a ", "*a", "é", "\0", "1e999", "-9223372036854775809", "{{"];

#[test]
fn each_seed_is_accepted_and_no_mutation_of_it_panics() {
    let mut random = Rng::with_seed(1);
    for Target { name, feed } in TARGETS {
        let folder = fs::read_dir(format!("{}/seeds/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let mut files: Vec<_> = folder.map(|file| file.unwrap().path()).collect();
        files.sort();
        for file in files {
            let seed = fs::read(&file).unwrap();
            assert!(feed(&seed), "{file:?}");
            for _ in 0..MUTATIONS_PER_SEED {
                let input = mutate(seed.clone(), &mut random);
                assert!(std::panic::catch_unwind(|| feed(&input)).is_ok(), "{name}: {}", input.escape_ascii());
            }
        }
    }
}

/// Changes one to three short ranges of the input. Each is deleted, or replaced with another range or with awkward
/// text.
fn mutate(mut input: Vec<u8>, random: &mut Rng) -> Vec<u8> {
    for _ in 0..random.usize(1..4) {
        let from = random.usize(..=input.len());
        let source = random.usize(..=input.len());
        let to = input.len().min(from + random.usize(..12));
        let source_end = input.len().min(source + random.usize(..12));
        let replacement = match random.u8(..3) {
            0 => Vec::new(),
            1 => input[source..source_end].to_vec(),
            _ => AWKWARD_TEXTS[random.usize(..AWKWARD_TEXTS.len())].into(),
        };
        input.splice(from..to, replacement);
    }
    input
}
