use std::fs;

use fastrand::Rng;

use super::*;

const BREAKAGES_OF_A_SEED: usize = 150;
const AWKWARD: [&str; 16] =
    ["\"", "'", "\\", "[", "]", "{", "}", "\n", ": ", "&a ", "*a", "é", "\0", "1e999", "-9223372036854775809", "{{"];

#[test]
fn each_seed_is_accepted_and_no_breakage_of_it_panics() {
    let mut random = Rng::with_seed(1);
    for Target { name, feed } in TARGETS {
        let folder = fs::read_dir(format!("{}/seeds/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let mut files: Vec<_> = folder.map(|file| file.unwrap().path()).collect();
        files.sort();
        for file in files {
            let seed = fs::read(&file).unwrap();
            assert!(feed(&seed), "{file:?}");
            for input in std::iter::repeat_with(|| broken(seed.clone(), &mut random)).take(BREAKAGES_OF_A_SEED) {
                assert!(std::panic::catch_unwind(|| feed(&input)).is_ok(), "{name}: {}", input.escape_ascii());
            }
        }
    }
}

fn broken(mut input: Vec<u8>, random: &mut Rng) -> Vec<u8> {
    for _ in 0..random.usize(1..4) {
        let from = random.usize(..=input.len());
        let source = random.usize(..=input.len());
        let [to, source_end] = [from, source].map(|start| input.len().min(start + random.usize(..12)));
        let replacement = match random.u8(..3) {
            0 => Vec::new(),
            1 => input[source..source_end].to_vec(),
            _ => AWKWARD[random.usize(..AWKWARD.len())].into(),
        };
        input.splice(from..to, replacement);
    }
    input
}
