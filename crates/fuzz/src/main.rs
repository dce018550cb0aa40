//! Runs libFuzzer on the target that `THENWARD_FUZZ` names. `scripts/fuzz` builds and runs this program.
#![no_main]

use std::sync::LazyLock;

use thenward_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("THENWARD_FUZZ").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).expect("THENWARD_FUZZ names a folder of crates/fuzz/seeds")
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    (TARGET.feed)(input);
});
