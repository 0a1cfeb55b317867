//! The strings that expressions compute with: borrowed where possible, and else paid for.

use std::borrow::Cow;
use std::ops::Deref;
use std::rc::Rc;

use super::allowance::Allowance;
use super::computed::Computed;
use super::failure::EvalResult;

#[derive(Debug, Clone)]
pub enum CelText<'a> {
    /// A part of the call or of the expression.
    Borrowed(&'a str),
    Computed(Rc<Computed<'a, String>>),
}

impl<'a> CelText<'a> {
    /// The text that `make` gives, which is `bytes` long. The memory is reserved before `make`
    /// runs.
    pub fn computed(
        bytes: usize,
        allowance: &'a Allowance,
        make: impl FnOnce() -> String,
    ) -> EvalResult<Self> {
        Computed::string(bytes, allowance, make).map(Self::Computed)
    }

    pub fn of(text: Cow<'a, str>, allowance: &'a Allowance) -> EvalResult<Self> {
        match text {
            Cow::Borrowed(text) => Ok(Self::Borrowed(text)),
            Cow::Owned(text) => Self::computed(text.len(), allowance, || text),
        }
    }

    /// `part`, which is a slice of this text, as a text of its own.
    pub fn part(&self, part: &str, allowance: &'a Allowance) -> EvalResult<Self> {
        let start = part.as_ptr().addr().wrapping_sub(self.as_ptr().addr());
        if let Self::Borrowed(whole) = self
            && let Some(part) = whole.get(start..).and_then(|rest| rest.get(..part.len()))
        {
            return Ok(Self::Borrowed(part));
        }
        Self::computed(part.len(), allowance, || part.to_owned())
    }
}

impl Deref for CelText<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Computed(text) => &text.contents,
        }
    }
}
