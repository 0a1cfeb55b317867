//! How templates write every value: markup is escaped, and what a screen would obey or hide is spelt
//! out. askama.toml makes it the default.

use std::fmt::{self, Write};

use askama::filters::{self, Html};

use crate::visible::is_hidden;

#[derive(Clone, Copy)]
pub struct Escaper;

impl filters::Escaper for Escaper {
    fn write_escaped_str<W: Write>(&self, mut out: W, text: &str) -> fmt::Result {
        let mut written = 0;
        for (at, character) in text.char_indices().filter(|(_, it)| is_spelt_out(*it)) {
            Html.write_escaped_str(&mut out, &text[written..at])?;
            write!(out, "⟨U+{:04X}⟩", u32::from(character))?;
            written = at + character.len_utf8();
        }
        Html.write_escaped_str(out, &text[written..])
    }
}

pub fn is_spelt_out(character: char) -> bool {
    is_hidden(character) && !matches!(character, '\n' | '\t')
}
