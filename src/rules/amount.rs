//! What budgets count in: exact decimals, so that many small amounts add up without drift.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, Sub};

use num_bigint::BigInt;
use num_rational::BigRational;
use serde::{Serialize, Serializer};

use super::number::ExactNumber;

/// The decimal places of an amount: twice the 18 of the most finely divided currency.
const DECIMALS: u32 = 36;

/// A whole number of units of 10 to the power of minus [`DECIMALS`].
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Amount(BigInt);

impl Amount {
    pub fn one() -> Self {
        Self(units_in_one())
    }

    /// `None` unless the text is a decimal that is not negative.
    pub fn parse(text: &str) -> Option<Self> {
        Self::of(&ExactNumber::parse(text)?)
    }

    /// `None` if the number is negative. A number with more decimal places, such as a third, is
    /// rounded up.
    pub(super) fn of(number: &ExactNumber) -> Option<Self> {
        let units = number.exact() * BigRational::from_integer(units_in_one());
        (*units.numer() >= BigInt::ZERO).then(|| Self(units.ceil().to_integer()))
    }

    /// Whether sums of such amounts could have more digits than [`Self::parse`] reads back.
    pub fn is_too_large(&self) -> bool {
        self.0.bits() > 1024
    }

    pub fn is_zero(&self) -> bool {
        self.0 == BigInt::ZERO
    }
}

fn units_in_one() -> BigInt {
    BigInt::from(10_u128.pow(DECIMALS))
}

impl fmt::Display for Amount {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let digits = format!("{:0>width$}", self.0.to_string(), width = DECIMALS as usize + 1);
        let (whole, fraction) = digits.split_at(digits.len() - DECIMALS as usize);
        match fraction.trim_end_matches('0') {
            "" => out.write_str(whole),
            fraction => write!(out, "{whole}.{fraction}"),
        }
    }
}

/// An amount is written as a string, so that no JSON parser rounds it.
impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_str(self)
    }
}

impl Add for &Amount {
    type Output = Amount;

    fn add(self, other: Self) -> Amount {
        Amount(&self.0 + &other.0)
    }
}

/// The difference stops at zero, because an amount is never negative.
impl Sub for &Amount {
    type Output = Amount;

    fn sub(self, other: Self) -> Amount {
        Amount((&self.0 - &other.0).max(BigInt::ZERO))
    }
}

impl<'a> Sum<&'a Self> for Amount {
    fn sum<I: Iterator<Item = &'a Self>>(amounts: I) -> Self {
        Self(amounts.map(|amount| &amount.0).sum())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_exact_and_never_negative() {
        let amount = |text| Amount::parse(text).unwrap();
        assert_eq!(&amount("0.1") + &amount("0.2"), amount("3e-1"));
        assert_eq!((&amount("500") - &amount("0.010")).to_string(), "499.99");
        assert_eq!((&amount("1") - &amount("2")).to_string(), "0");
        assert_eq!(amount("1e-99").to_string(), format!("0.{:0>36}", 1));
        assert_eq!([Amount::parse("-1e-99"), Amount::parse("NaN")], [None, None]);
    }
}
