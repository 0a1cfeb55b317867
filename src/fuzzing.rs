//! The targets of `make fuzz`. Each folder that has a parser of our own states what holds for any
//! input in its `fuzzing.rs`.

use crate::protocol::Moment;
use crate::{agents, config, executor, json, rpc, rules, sandbox, store, transcript, ui};

#[derive(Clone, Copy)]
enum Property {
    OfBytes(fn(&[u8])),
    OfText(fn(&str)),
}

/// Each name is also that of a folder in `fuzz/seeds`.
const TARGETS: [(&str, Property); 17] = [
    ("address", Property::OfText(store::fuzzing::address)),
    ("agents", Property::OfText(agents::fuzzing::agents)),
    ("config", Property::OfText(config::fuzzing::config)),
    ("edit_form", Property::OfText(ui::fuzzing::edit_form)),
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
    ("short_text", Property::OfText(short_text)),
    ("template", Property::OfText(config::fuzzing::template)),
    ("transcript", Property::OfText(transcript::fuzzing::transcript)),
];

/// Parsers of a few lines each, which share one target.
fn short_text(text: &str) {
    store::fuzzing::passfile(text);
    store::fuzzing::stored_text(text);
    sandbox::fuzzing::refusal(text);
    // What the command line has read, it sends on as text.
    if let Ok(moment) = text.parse::<Moment>() {
        let now = jiff::Timestamp::UNIX_EPOCH;
        let sent: Moment = String::from(moment).parse().unwrap();
        assert!(sent.as_of(now).0.duration_since(moment.as_of(now).0).abs().as_millis() == 0);
    }
}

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
