//! Reading a pattern from left to right.

#[derive(Clone, Copy)]
pub struct Scanner<'a> {
    /// The part of the pattern that is yet to be read.
    pub rest: &'a str,
}

impl Scanner<'_> {
    pub fn take_char(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    /// Reads `prefix`, if that comes next.
    pub fn take(&mut self, prefix: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(prefix) else { return false };
        self.rest = rest;
        true
    }
}
