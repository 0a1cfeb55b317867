//! Aliases: tool names in the form that every model provider accepts.

use sha2::{Digest, Sha256};

const LONGEST_NAME: usize = 64;
const HASH_DIGITS: usize = 8;

/// The name itself if providers accept it, and otherwise a readable form with a short hash. An
/// alias depends on the name alone, so it stays the same when other tools come and go.
pub fn alias(name: &str) -> String {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if starts_well && name.len() <= LONGEST_NAME && name.chars().all(is_safe) {
        return name.to_owned();
    }
    let mut readable = String::new();
    if !starts_well {
        readable.push('_');
    }
    readable.extend(name.chars().map(|c| if is_safe(c) { c } else { '_' }));
    readable.truncate(LONGEST_NAME - HASH_DIGITS - 1);
    format!("{readable}_{}", hex::encode(&Sha256::digest(name)[..HASH_DIGITS / 2]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_safe_name_is_its_own_alias_and_others_stay_readable() {
        assert_eq!(alias("get-weather_2"), "get-weather_2");
        assert!(alias("math.factorial").starts_with("math_factorial_"));
        assert_ne!(alias("a.b"), alias("a/b"));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn every_alias_is_safe(name in ".{0,100}") {
            let safe = regex::Regex::new("^[A-Za-z_][A-Za-z0-9_-]{0,63}$").unwrap();
            prop_assert!(safe.is_match(&alias(&name)));
        }
    }
}
