//! The targets of `make fuzz`. Each folder that has a parser of our own states what holds for any
//! input in its `fuzzing.rs`.

use crate::{agents, config, executor, json, rpc, rules, sandbox, store, transcript};

#[derive(Clone, Copy)]
enum Property {
    OfBytes(fn(&[u8])),
    OfText(fn(&str)),
}

/// Each name is also that of a folder in `fuzz/seeds`.
const TARGETS: [(&str, Property); 15] = [
    ("address", Property::OfText(store::fuzzing::address)),
    ("agents", Property::OfText(agents::fuzzing::agents)),
    ("config", Property::OfText(config::fuzzing::config)),
    ("env_file", Property::OfText(config::mcp_file_fuzzing::env_file)),
    ("framing", Property::OfBytes(rpc::fuzzing::framing)),
    ("json", Property::OfText(json::fuzzing::json)),
    ("mcp", Property::OfText(rpc::fuzzing::mcp)),
    ("outline", Property::OfText(config::fuzzing::outline)),
    ("pattern", Property::OfText(rules::fuzzing::pattern)),
    ("proxy", Property::OfBytes(sandbox::fuzzing::proxy)),
    ("replay", Property::OfText(executor::fuzzing::replay)),
    ("rule", Property::OfText(rules::fuzzing::rule)),
    ("server_list", Property::OfText(config::mcp_file_fuzzing::server_list)),
    ("template", Property::OfText(config::fuzzing::template)),
    ("transcript", Property::OfText(transcript::fuzzing::transcript)),
];

/// Panics if the input breaks the target's property.
pub fn check(target: &str, input: &[u8]) {
    let (_, property) = TARGETS.iter().find(|(name, _)| *name == target).expect("no such target");
    match property {
        Property::OfBytes(check) => check(input),
        Property::OfText(check) => check(&String::from_utf8_lossy(input)),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use super::*;

    /// An input that a fuzzer has found becomes a seed, and so a test.
    #[test]
    fn every_seed_keeps_its_property() {
        let seeds = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds");
        assert_eq!(fs::read_dir(&seeds).unwrap().count(), TARGETS.len());
        for (target, _) in TARGETS {
            for seed in fs::read_dir(seeds.join(target)).unwrap() {
                check(target, &fs::read(seed.unwrap().path()).unwrap());
            }
        }
    }
}
