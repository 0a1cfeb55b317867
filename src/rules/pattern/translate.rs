//! Reading a pattern as RE2 does, and writing it for the `regex` crate.
//!
//! Only whether a text matches is ever asked. So groups capture nothing and every repeat is
//! greedy, and each piece is written with the flags that hold for it.

use super::error::{PatternError, invalid};
use super::scanner::Scanner;
use super::{class, escape};

/// RE2's bound on a count, and on the product of counts that nest.
const MOST_REPEATS: u32 = 1000;

pub struct Translation {
    pub text: String,
    /// How many classes are costly to build: those of Unicode, and those that ignore case.
    pub classes: usize,
}

pub fn from_re2(source: &str) -> Result<Translation, PatternError> {
    let mut translator = Translator {
        scanner: Scanner { rest: source },
        written: Translation { text: String::new(), classes: 0 },
        group: OpenGroup::default(),
        outer_groups: Vec::new(),
        last: None,
    };
    while !translator.scanner.rest.is_empty() {
        translator.piece()?;
    }
    if !translator.outer_groups.is_empty() {
        return invalid("unclosed group", r"add a ), or write \( for a parenthesis");
    }
    Ok(translator.written)
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignores_case: bool,
    multi_line: bool,
    dot_takes_newline: bool,
}

/// The group that is being read, or the whole pattern.
#[derive(Clone, Copy, Default)]
struct OpenGroup {
    /// Where the group begins in the translation.
    start: usize,
    flags: Flags,
    /// The greatest product of nested counts in it so far.
    copies: u32,
}

/// What a repeat would apply to.
#[derive(Clone, Copy)]
struct Operand {
    start: usize,
    copies: u32,
}

struct Translator<'a> {
    scanner: Scanner<'a>,
    written: Translation,
    group: OpenGroup,
    outer_groups: Vec<OpenGroup>,
    last: Option<Operand>,
}

impl Translator<'_> {
    fn piece(&mut self) -> Result<(), PatternError> {
        if let Some(repeat) = Repeat::read(&mut self.scanner) {
            return self.repeat(repeat);
        }
        let is_unicode = matches!(self.scanner.rest.as_bytes(), [b'\\', b'p' | b'P', ..]);
        if let Some(class) = class::named(&mut self.scanner)? {
            self.written.classes += usize::from(is_unicode);
            self.class(&class);
            return Ok(());
        }
        let flags = self.group.flags;
        match self.scanner.take_char() {
            Some('(') => self.open()?,
            Some(')') => self.close()?,
            Some('\\') => self.escape()?,
            Some('|') => {
                self.written.text.push('|');
                self.last = None;
            }
            Some('[') => {
                let (class, named_classes) = class::bracketed(&mut self.scanner)?;
                self.written.classes += named_classes;
                self.class(&class);
            }
            Some('^') => self.operand(if flags.multi_line { "(?m:^)" } else { r"\A" }),
            Some('$') => self.operand(if flags.multi_line { "(?m:$)" } else { r"\z" }),
            Some('.') => self.operand(if flags.dot_takes_newline { "(?s:.)" } else { "." }),
            Some(character) => self.literal(character.into()),
            None => {}
        }
        Ok(())
    }

    fn escape(&mut self) -> Result<(), PatternError> {
        let fixed =
            [("A", r"\A"), ("z", r"\z"), ("b", r"(?-u:\b)"), ("B", r"(?-u:\B)"), ("C", "(?s-u:.)")];
        for (letter, text) in fixed {
            if self.scanner.take(letter) {
                self.operand(text);
                return Ok(());
            }
        }
        if self.scanner.take("Q") {
            let (quoted, after) =
                self.scanner.rest.split_once(r"\E").unwrap_or((self.scanner.rest, ""));
            self.scanner.rest = after;
            for character in quoted.chars() {
                self.literal(character.into());
            }
        } else {
            let code = escape::code(&mut self.scanner)?;
            self.literal(code);
        }
        Ok(())
    }

    fn literal(&mut self, code: u32) {
        self.characters(&format!("[{}]", class::range(code, code)));
    }

    fn class(&mut self, class: &str) {
        self.written.classes += usize::from(self.group.flags.ignores_case);
        self.characters(class);
    }

    fn characters(&mut self, class: &str) {
        if self.group.flags.ignores_case {
            self.operand(&format!("(?i:{class})"));
        } else {
            self.operand(class);
        }
    }

    fn operand(&mut self, text: &str) {
        self.last = Some(Operand { start: self.written.text.len(), copies: 1 });
        self.written.text.push_str(text);
    }

    fn repeat(&mut self, Repeat { least, most }: Repeat) -> Result<(), PatternError> {
        let Some(Operand { start, copies }) = self.last else {
            return invalid(
                "a repeat has nothing before it",
                r"write .* for any text, or \* for a star",
            );
        };
        if Repeat::read(&mut self.scanner).is_some() {
            return invalid("a repeat follows a repeat", "put the first in a group, as in (a{2})+");
        }
        if most.is_some_and(|most| most < least) {
            return invalid("a count runs backwards", "write the smaller number first");
        }
        let copies = copies.saturating_mul(most.unwrap_or(least).max(1));
        if copies > MOST_REPEATS {
            return invalid(
                "a count, or the product of nested counts, is over 1000",
                "use + or *, and test the length with size()",
            );
        }
        let most = most.map(|most| most.to_string()).unwrap_or_default();
        let text = &mut self.written.text;
        // As in `a*(?i)+`, where the second repeat is of the first.
        if text.ends_with('}') {
            text.insert_str(start, "(?:");
            text.push(')');
        }
        text.push_str(&format!("{{{least},{most}}}"));
        self.last = Some(Operand { start, copies });
        self.group.copies = self.group.copies.max(copies);
        Ok(())
    }

    fn open(&mut self) -> Result<(), PatternError> {
        let mut flags = self.group.flags;
        if ["?=", "?!", "?<=", "?<!"].iter().any(|start| self.scanner.rest.starts_with(start)) {
            return invalid(
                "RE2 has no look-around",
                "join several calls of matches() with && and !",
            );
        }
        if self.scanner.take("?P<") || self.scanner.take("?<") {
            self.skip_name()?;
        } else if self.scanner.take("?") {
            flags = self.flags()?;
            if self.scanner.take_char() == Some(')') {
                self.group.flags = flags;
                return Ok(());
            }
        }
        let inner = OpenGroup { start: self.written.text.len(), flags, copies: 1 };
        self.outer_groups.push(std::mem::replace(&mut self.group, inner));
        self.written.text.push_str("(?:");
        self.last = None;
        Ok(())
    }

    fn close(&mut self) -> Result<(), PatternError> {
        let Some(outer) = self.outer_groups.pop() else {
            return invalid("unopened group", r"add a (, or write \) for a parenthesis");
        };
        let OpenGroup { start, copies, .. } = std::mem::replace(&mut self.group, outer);
        self.group.copies = self.group.copies.max(copies);
        self.written.text.push(')');
        self.last = Some(Operand { start, copies });
        Ok(())
    }

    fn skip_name(&mut self) -> Result<(), PatternError> {
        let is_name =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        match self.scanner.rest.split_once('>') {
            Some((name, after)) if is_name(name) => self.scanner.rest = after,
            _ => {
                return invalid(
                    "a group's name is not valid",
                    "use letters, digits and _, or no name",
                );
            }
        }
        Ok(())
    }

    /// Reads flags such as `i-s`, and leaves the `:` or `)` that follows them.
    fn flags(&mut self) -> Result<Flags, PatternError> {
        let (mut flags, mut turns_on) = (self.group.flags, true);
        while !self.scanner.rest.starts_with([':', ')']) {
            match self.scanner.take_char() {
                Some('i') => flags.ignores_case = turns_on,
                Some('m') => flags.multi_line = turns_on,
                Some('s') => flags.dot_takes_newline = turns_on,
                Some('U') => {}
                Some('-') if turns_on && !self.scanner.rest.starts_with([':', ')']) => {
                    turns_on = false
                }
                _ => {
                    return invalid(
                        "RE2 has no such flag or kind of group",
                        "its flags are i, m, s and U, as in (?i)text or (?i-s:text)",
                    );
                }
            }
        }
        Ok(flags)
    }
}

struct Repeat {
    least: u32,
    most: Option<u32>,
}

impl Repeat {
    /// Reads a repeat, if one comes next. Braces around anything but counts are text.
    fn read(scanner: &mut Scanner) -> Option<Self> {
        let mut ahead = *scanner;
        let (least, most) = match ahead.take_char()? {
            '*' => (0, None),
            '+' => (1, None),
            '?' => (0, Some(1)),
            '{' => counts(&mut ahead)?,
            _ => return None,
        };
        ahead.take("?");
        *scanner = ahead;
        Some(Self { least, most })
    }
}

fn counts(scanner: &mut Scanner) -> Option<(u32, Option<u32>)> {
    let least = count(scanner)?;
    if scanner.take(",}") {
        return Some((least, None));
    }
    let most = if scanner.take(",") { count(scanner)? } else { least };
    scanner.take("}").then_some((least, Some(most)))
}

/// To RE2, a number with a leading zero or ten digits is no count.
fn count(scanner: &mut Scanner) -> Option<u32> {
    let (digits, after) =
        scanner.rest.split_at(scanner.rest.bytes().take_while(u8::is_ascii_digit).count());
    scanner.rest = after;
    let is_count = digits.len() < 10 && (digits == "0" || !digits.starts_with('0'));
    digits.parse().ok().filter(|_| is_count)
}
