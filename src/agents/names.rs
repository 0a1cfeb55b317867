//! Gives each agent a name that AutoGen and model providers accept.

use std::collections::{HashMap, HashSet};

/// Providers take 64 characters, and a number may have to follow.
const LONGEST_STEM: usize = 56;
/// AutoGen's names for the other side of a chat, and Python's keywords.
const RESERVED: &str = "user user_proxy False None True and as assert async await break class \
    continue def del elif else except finally for from global if import in is lambda nonlocal \
    not or pass raise return try while with yield";

#[derive(Default)]
pub struct UniqueNames {
    taken: HashSet<String>,
    /// By stem, the last number that was appended, so that many equal names cost linear time.
    last_number: HashMap<String, usize>,
}

impl UniqueNames {
    /// An ASCII identifier that looks like `wanted`, and has not been given out before.
    pub fn unique(&mut self, wanted: &str) -> String {
        let stem = identifier(wanted);
        let mut name = stem.clone();
        let number = self.last_number.entry(stem.clone()).or_insert(1);
        while !self.taken.insert(name.clone()) {
            *number += 1;
            name = format!("{stem}_{number}");
        }
        name
    }
}

fn identifier(wanted: &str) -> String {
    let words = wanted.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("_");
    if name.is_empty() {
        return "agent".to_owned();
    }
    if name.starts_with(|c: char| c.is_ascii_digit()) || RESERVED.split(' ').any(|r| r == name) {
        name.insert_str(0, "agent_");
    }
    name.truncate(LONGEST_STEM);
    name
}
