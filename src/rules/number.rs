//! Exact numbers, so that no value slips under a threshold by being rounded.

use std::cmp::Ordering;
use std::sync::Arc;

use num_bigint::BigInt;
use num_rational::BigRational;

/// The most digits, and the largest exponent, that a number may be written with.
pub const MOST_DIGITS: usize = 1000;
/// The size of the largest result of arithmetic. Every number that can be written fits, and so
/// does the product of two.
const MOST_BITS: u64 = 16 * MOST_DIGITS as u64;

/// A fraction. Whole numbers and decimals are one kind, as they are in JSON.
#[derive(Debug, Clone)]
pub enum ExactNumber {
    /// A numerator and a positive denominator, so that everyday numbers compare without allocating.
    Small(i64, i64),
    Big(Arc<BigRational>),
}

impl ExactNumber {
    pub fn whole(value: impl Into<BigInt>) -> Self {
        Self::from(BigRational::from_integer(value.into()))
    }

    /// Reads a decimal such as `-1.5e3`. `None` for any other text, and for too many digits.
    pub fn parse(text: &str) -> Option<Self> {
        if text.len() > MOST_DIGITS {
            return None;
        }
        if let Ok(whole) = text.parse() {
            return Some(Self::Small(whole, 1));
        }
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let exponent: i32 = exponent.parse().ok()?;
        let unsigned = whole.strip_prefix(['-', '+']).unwrap_or(whole);
        let is_decimal = unsigned.bytes().chain(fraction.bytes()).all(|b| b.is_ascii_digit());
        if !is_decimal || exponent.unsigned_abs() as usize > MOST_DIGITS {
            return None;
        }
        let digits = [whole, fraction].concat();
        let scale = exponent - fraction.len() as i32;
        if let (Ok(numerator), -18..=0) = (digits.parse(), scale) {
            return Some(Self::Small(numerator, 10_i64.pow(scale.unsigned_abs())));
        }
        let (digits, power) = (digits.parse().ok()?, BigInt::from(10).pow(scale.unsigned_abs()));
        Some(if scale < 0 {
            BigRational::new(digits, power).into()
        } else {
            Self::whole(digits * power)
        })
    }

    /// As [`Self::parse`], but a decimal with a fraction or an exponent is first rounded to a
    /// double. A decimal that is too large for any double stays as it is.
    pub fn parse_as_double(text: &str) -> Option<Self> {
        let is_rounded = text.len() <= MOST_DIGITS && text.contains(['.', 'e', 'E']);
        if is_rounded
            && let Ok(double) = text.parse::<f64>()
            && double.is_finite()
        {
            return Self::parse(&format!("{double:e}"));
        }
        Self::parse(text)
    }

    pub fn exact(&self) -> BigRational {
        match self {
            Self::Small(numerator, denominator) => {
                BigRational::new((*numerator).into(), (*denominator).into())
            }
            Self::Big(big) => (**big).clone(),
        }
    }

    /// The size in machine words, which is what arithmetic costs.
    pub fn words(&self) -> usize {
        match self {
            Self::Small(..) => 1,
            Self::Big(big) => 1 + (big.numer().bits() + big.denom().bits()) as usize / 64,
        }
    }

    pub fn is_too_large(&self) -> bool {
        self.words() as u64 * 64 > MOST_BITS
    }

    /// What `type()` gives. It goes by the value, so `500.0` is an int.
    pub fn type_name(&self) -> &'static str {
        if self.exact().is_integer() { "int" } else { "double" }
    }

    pub fn is_zero(&self) -> bool {
        *self == Self::Small(0, 1)
    }

    pub fn as_index(&self) -> Option<usize> {
        let exact = self.exact();
        if !exact.is_integer() {
            return None;
        }
        usize::try_from(exact.numer()).ok()
    }

    /// The decimal digits, unless they never end.
    pub fn to_decimal(&self) -> Option<String> {
        let exact = self.exact();
        // A decimal that ends has fewer places than its denominator has bits.
        let places = exact.denom().bits() as usize - 1;
        let scaled = exact.numer() * BigInt::from(10).pow(places as u32);
        if &scaled % exact.denom() != BigInt::ZERO {
            return None;
        }
        let sign = if scaled < BigInt::ZERO { "-" } else { "" };
        let digits = (scaled / exact.denom()).magnitude().to_string();
        let digits = format!("{digits:0>width$}", width = places + 1);
        let (whole, fraction) = digits.split_at(digits.len() - places);
        Some(match fraction.trim_end_matches('0') {
            "" => format!("{sign}{whole}"),
            fraction => format!("{sign}{whole}.{fraction}"),
        })
    }
}

impl From<BigRational> for ExactNumber {
    fn from(big: BigRational) -> Self {
        match (i64::try_from(big.numer()), i64::try_from(big.denom())) {
            (Ok(numerator), Ok(denominator)) => Self::Small(numerator, denominator),
            _ => Self::Big(Arc::new(big)),
        }
    }
}

impl Ord for ExactNumber {
    fn cmp(&self, other: &Self) -> Ordering {
        if let (&Self::Small(a, b), &Self::Small(c, d)) = (self, other) {
            return (i128::from(a) * i128::from(d)).cmp(&(i128::from(c) * i128::from(b)));
        }
        // The library's own comparison recurses once for each term of a continued fraction.
        let (left, right) = (self.exact(), other.exact());
        (left.numer() * right.denom()).cmp(&(right.numer() * left.denom()))
    }
}

impl PartialOrd for ExactNumber {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ExactNumber {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for ExactNumber {}
