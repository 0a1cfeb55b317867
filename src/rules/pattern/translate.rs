//! Reading a pattern as RE2 does, and writing it for the `regex` crate.
//!
//! Only whether a text matches is ever asked. So groups capture nothing and every repeat is
//! greedy, and each piece is written with the flags that hold for it.

use super::{Flaw, Rest, class, escape, flaw};

/// RE2's bound on a count, and on the product of counts that nest.
const MOST_REPEATS: u32 = 1000;

pub struct Translation {
    pub text: String,
    /// How many classes are costly to build: those of Unicode, and those that ignore case.
    pub classes: usize,
}

pub fn from_re2(source: &str) -> Result<Translation, Flaw> {
    let mut translator = Translator {
        rest: Rest(source),
        written: Translation { text: String::new(), classes: 0 },
        group: Group::default(),
        outer_groups: Vec::new(),
        last: None,
    };
    while !translator.rest.0.is_empty() {
        translator.piece()?;
    }
    if !translator.outer_groups.is_empty() {
        return flaw("unclosed group", r"add a ), or write \( for a parenthesis");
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
struct Group {
    /// Where it begins in what is written.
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
    rest: Rest<'a>,
    written: Translation,
    group: Group,
    outer_groups: Vec<Group>,
    last: Option<Operand>,
}

impl Translator<'_> {
    fn piece(&mut self) -> Result<(), Flaw> {
        if let Some(repeat) = Repeat::read(&mut self.rest) {
            return self.repeat(repeat);
        }
        let is_unicode = matches!(self.rest.0.as_bytes(), [b'\\', b'p' | b'P', ..]);
        if let Some(class) = class::named(&mut self.rest)? {
            self.written.classes += usize::from(is_unicode);
            self.class(&class);
            return Ok(());
        }
        let flags = self.group.flags;
        match self.rest.take_char() {
            Some('(') => self.open()?,
            Some(')') => self.close()?,
            Some('\\') => self.escape()?,
            Some('|') => {
                self.written.text.push('|');
                self.last = None;
            }
            Some('[') => {
                let (class, named_classes) = class::bracketed(&mut self.rest)?;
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

    fn escape(&mut self) -> Result<(), Flaw> {
        let fixed =
            [("A", r"\A"), ("z", r"\z"), ("b", r"(?-u:\b)"), ("B", r"(?-u:\B)"), ("C", "(?s-u:.)")];
        if let Some((_, text)) = fixed.iter().find(|(letter, _)| self.rest.take(letter)) {
            self.operand(text);
        } else if self.rest.take("Q") {
            let (quoted, after) = self.rest.0.split_once(r"\E").unwrap_or((self.rest.0, ""));
            self.rest.0 = after;
            quoted.chars().for_each(|character| self.literal(character.into()));
        } else {
            let code = escape::code(&mut self.rest)?;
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

    fn repeat(&mut self, Repeat { least, most }: Repeat) -> Result<(), Flaw> {
        let Some(Operand { start, copies }) = self.last else {
            return flaw(
                "a repeat has nothing before it",
                r"write .* for any text, or \* for a star",
            );
        };
        if Repeat::read(&mut self.rest).is_some() {
            return flaw("a repeat follows a repeat", "put the first in a group, as in (a{2})+");
        }
        if most.is_some_and(|most| most < least) {
            return flaw("a count runs backwards", "write the smaller number first");
        }
        let copies = copies.saturating_mul(most.unwrap_or(least).max(1));
        if copies > MOST_REPEATS {
            return flaw(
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

    fn open(&mut self) -> Result<(), Flaw> {
        let mut flags = self.group.flags;
        if ["?=", "?!", "?<=", "?<!"].iter().any(|start| self.rest.0.starts_with(start)) {
            return flaw("RE2 has no look-around", "join several calls of matches() with && and !");
        }
        if self.rest.take("?P<") || self.rest.take("?<") {
            self.skip_name()?;
        } else if self.rest.take("?") {
            flags = self.flags()?;
            if self.rest.take_char() == Some(')') {
                self.group.flags = flags;
                return Ok(());
            }
        }
        let inner = Group { start: self.written.text.len(), flags, copies: 1 };
        self.outer_groups.push(std::mem::replace(&mut self.group, inner));
        self.written.text.push_str("(?:");
        self.last = None;
        Ok(())
    }

    fn close(&mut self) -> Result<(), Flaw> {
        let Some(outer) = self.outer_groups.pop() else {
            return flaw("unopened group", r"add a (, or write \) for a parenthesis");
        };
        let Group { start, copies, .. } = std::mem::replace(&mut self.group, outer);
        self.group.copies = self.group.copies.max(copies);
        self.written.text.push(')');
        self.last = Some(Operand { start, copies });
        Ok(())
    }

    fn skip_name(&mut self) -> Result<(), Flaw> {
        let is_name =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        match self.rest.0.split_once('>') {
            Some((name, after)) if is_name(name) => self.rest.0 = after,
            _ => {
                return flaw(
                    "a group's name is not valid",
                    "use letters, digits and _, or no name",
                );
            }
        }
        Ok(())
    }

    /// Reads flags such as `i-s`, and leaves the `:` or `)` that follows them.
    fn flags(&mut self) -> Result<Flags, Flaw> {
        let (mut flags, mut sets) = (self.group.flags, true);
        while !self.rest.0.starts_with([':', ')']) {
            match self.rest.take_char() {
                Some('i') => flags.ignores_case = sets,
                Some('m') => flags.multi_line = sets,
                Some('s') => flags.dot_takes_newline = sets,
                Some('U') => {}
                Some('-') if sets && !self.rest.0.starts_with([':', ')']) => sets = false,
                _ => {
                    return flaw(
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
    fn read(rest: &mut Rest) -> Option<Self> {
        let mut ahead = Rest(rest.0);
        let (least, most) = match ahead.take_char()? {
            '*' => (0, None),
            '+' => (1, None),
            '?' => (0, Some(1)),
            '{' => counts(&mut ahead)?,
            _ => return None,
        };
        ahead.take("?");
        *rest = ahead;
        Some(Self { least, most })
    }
}

fn counts(rest: &mut Rest) -> Option<(u32, Option<u32>)> {
    let least = count(rest)?;
    if rest.take(",}") {
        return Some((least, None));
    }
    let most = if rest.take(",") { count(rest)? } else { least };
    rest.take("}").then_some((least, Some(most)))
}

/// To RE2, a number with a leading zero or ten digits is no count.
fn count(rest: &mut Rest) -> Option<u32> {
    let (digits, after) = rest.0.split_at(rest.0.bytes().take_while(u8::is_ascii_digit).count());
    rest.0 = after;
    let is_count = digits.len() < 10 && (digits == "0" || !digits.starts_with('0'));
    digits.parse().ok().filter(|_| is_count)
}
