//! The patterns of `matches`, which have RE2's syntax and meaning.
//!
//! The `regex` crate does the matching, but reads many patterns differently: `\w` takes any
//! letter, `\<` is an anchor, and `&&` in a class is an intersection. So a pattern is read here as
//! RE2 reads it, and written again in terms that have one meaning.

mod class;
mod error;
mod escape;
mod scanner;
mod translate;

use regex::bytes::{Regex, RegexBuilder};

pub use self::error::PatternError;
use super::allowance::Allowance;
use super::failure::EvalResult;

/// The most memory that a compiled pattern takes. `\pL` needs some 50 KB each time it is repeated.
const WRITTEN_BYTES: usize = 32 << 20;
/// The most memory, and the most text, of a pattern that is only known during the call.
const COMPUTED_BYTES: usize = 1 << 20;
const COMPUTED_TEXT_BYTES: usize = 64 << 10;
/// The steps that compiling a pattern during the call costs, and each costly class in it.
const COMPUTED_STEPS: usize = 50_000;
const CLASS_STEPS: usize = 5_000;

/// What to make of a pattern that RE2 refuses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Re2,
    /// Read it as release 1 did, so that the rules which it stored with a request still restore.
    Re2OrRelease1,
}

#[derive(Debug)]
pub struct Re2Pattern(Regex);

impl Re2Pattern {
    /// A pattern that is written in a rule.
    pub fn written(source: &str, syntax: Syntax) -> Result<Self, PatternError> {
        let pattern =
            translate::from_re2(source).and_then(|it| Self::build(&it.text, WRITTEN_BYTES));
        match syntax {
            Syntax::Re2 => pattern,
            Syntax::Re2OrRelease1 => pattern.or_else(|_| Self::build(source, WRITTEN_BYTES)),
        }
    }

    /// A pattern that a call has supplied, or that a rule has put together.
    pub fn computed(source: &str, allowance: &Allowance) -> EvalResult<Self> {
        if source.len() > COMPUTED_TEXT_BYTES {
            return Err(format!("a pattern is over {COMPUTED_TEXT_BYTES} bytes long").into());
        }
        let explain =
            |PatternError { cause, fix }| format!("a pattern is not valid: {cause} ({fix})");
        allowance.spend(COMPUTED_STEPS + source.len())?;
        let translation = translate::from_re2(source).map_err(explain)?;
        allowance.spend(translation.classes * CLASS_STEPS)?;
        Self::build(&translation.text, COMPUTED_BYTES).map_err(|error| explain(error).into())
    }

    fn build(text: &str, most_bytes: usize) -> Result<Self, PatternError> {
        RegexBuilder::new(text).size_limit(most_bytes).build().map(Self).map_err(|_| PatternError {
            cause: "it is too large, or nests too deep",
            fix: "use + or * in place of a large count, and test the length with size()",
        })
    }

    /// Bytes are searched, as in RE2, where `\C` and `\B` can match inside a character.
    pub fn is_found_in(&self, text: &str) -> bool {
        self.0.is_match(text.as_bytes())
    }
}
