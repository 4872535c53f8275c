//! Replays the fuzzing seeds, which include every failing input that fuzzing has found.
#![cfg(test)]

use std::fs;

use toolward_fuzz::{conditions, events, frames, redaction, sealed};

#[test]
fn every_seed_passes_its_targets_checks() {
    let targets = [
        ("conditions", conditions::check as fn(&[u8])),
        ("events", events::check),
        ("frames", frames::check),
        ("redaction", redaction::check),
        ("sealed", sealed::check),
    ];
    for (target, check) in targets {
        let seeds = Vec::from_iter(fs::read_dir(format!("seeds/{target}")).unwrap());
        assert!(!seeds.is_empty(), "{target} has no seeds");
        for seed in seeds {
            let path = seed.unwrap().path();
            println!("{}", path.display());
            check(&fs::read(path).unwrap());
        }
    }
}
