//! Comparing JSON numbers by their digits.

use super::scan::numbers;

/// From this number on, a double cannot hold every integer.
const FIRST_INEXACT_INTEGER: f64 = (1u64 << 53) as f64;

/// A number in normal form, without leading or trailing zeros, so that `1.50` and `15e-1` are
/// equal.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Digits {
    is_negative: bool,
    significant: String,
    exponent: i64,
}

impl Digits {
    pub fn of(number: &str) -> Self {
        let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = format!("{}{fraction}", whole.trim_start_matches('-'));
        let significant = digits.trim_matches('0').to_owned();
        if significant.is_empty() {
            return Self { is_negative: false, significant, exponent: 0 };
        }
        let trailing_zeros = digits.len() - digits.trim_end_matches('0').len();
        let shift = trailing_zeros as i64 - fraction.len() as i64;
        let is_negative = whole.starts_with('-');
        let Some(exponent) = exponent.parse().ok().and_then(|it: i64| it.checked_add(shift)) else {
            // An exponent that is too long to add to stays with the digits, as it was written.
            let significant = format!("{significant}e{}", exponent.trim_start_matches('+'));
            return Self { is_negative, significant, exponent: shift };
        };
        Self { is_negative, significant, exponent }
    }
}

impl std::fmt::Display for Digits {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let sign = if self.is_negative { "-" } else { "" };
        write!(f, "{sign}{}e{}", self.significant, self.exponent)
    }
}

/// Whether the text has a number that would change if a program read it as a double.
pub fn holds_number_that_may_be_rounded(text: &str) -> bool {
    numbers(text).any(may_be_rounded)
}

fn may_be_rounded(number: &str) -> bool {
    // A double holds any 15 digits.
    if number.len() <= 15 && !number.contains(['e', 'E']) {
        return false;
    }
    let double = number.parse().unwrap_or(f64::INFINITY);
    double.abs() >= FIRST_INEXACT_INTEGER
        || Digits::of(&format!("{double:e}")) != Digits::of(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exponents_of_any_length_are_told_apart() {
        let huge = Digits::of("1e99999999999999999999");
        assert_eq!(huge, Digits::of("1.0E+99999999999999999999"));
        assert_ne!(huge, Digits::of("1e99999999999999999998"));
        assert_ne!(huge, Digits::of("1e-99999999999999999999"));
    }

    #[test]
    fn only_digits_that_a_double_cannot_hold_are_rounded() {
        for exact in [
            "0",
            "-0.0e5",
            "0.1",
            "0.30000000000000004",
            "1.500000000000000000",
            "9007199254740991",
            "1E-7",
        ] {
            assert!(!may_be_rounded(exact), "{exact}");
        }
        for rounded in ["99.99999999999999999999", "9007199254740993", "1e23", "1e999", "1e-999"] {
            assert!(may_be_rounded(rounded), "{rounded}");
        }
    }
}
