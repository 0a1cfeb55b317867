//! Explains a YAML syntax error by the typing mistake that causes it, and says how to mend the
//! line.
//!
//! PyYAML, which PraisonAI uses, lets several of these mistakes pass, so working files have them.

use std::ops::Range;

use crate::diagnostic::Diagnostic;

pub const QUOTE_IT: &str = "if this is text, put it in quotes";

/// The parser's error message, and how far the parser had come.
pub struct SyntaxError<'a> {
    pub source: &'a str,
    pub parser_message: &'a str,
    pub offset: usize,
    /// Where the parser's last event ends.
    pub parsed_up_to: usize,
    /// Where the innermost list or map without brackets starts.
    pub block_start: usize,
}

impl SyntaxError<'_> {
    pub fn explain(&self) -> Diagnostic {
        let known_causes = [
            Self::tab,
            Self::code_fence,
            Self::invisible_character,
            Self::shallow_continuation,
            Self::comment_without_space,
            Self::block_mark_below_its_key,
            Self::alias_before_colon,
            Self::surrogate_pair,
        ];
        known_causes.iter().find_map(|cause| cause(self)).unwrap_or_else(|| self.unknown_cause())
    }

    fn tab(&self) -> Option<Diagnostic> {
        // If a line that continues a value has the tab, the parser points at the value's start.
        let lines_to_search = if self.parser_message.contains("tab") { usize::MAX } else { 1 };
        let mut start = self.line_start(self.offset);
        for line in self.source[start..].split_inclusive('\n').take(lines_to_search) {
            let indent = &line[..line.len() - line.trim_start_matches([' ', '\t']).len()];
            let span = start..start + indent.len();
            // A tab on a blank line is an error only inside quotes, and the parser then points at
            // it.
            let is_refused = !line.trim().is_empty()
                || (self.parser_message.contains("tab") && span.contains(&self.offset));
            if indent.contains('\t') && is_refused {
                let problem = Diagnostic::error("YAML does not allow tabs in indentation");
                return Some(problem.at(span).help("indent with spaces"));
            }
            start += line.len();
        }
        None
    }

    fn code_fence(&self) -> Option<Diagnostic> {
        self.line().starts_with("```").then(|| {
            let problem = Diagnostic::error("this is Markdown's code fence, not YAML");
            problem.at(self.span()).help("remove the lines with backticks")
        })
    }

    fn invisible_character(&self) -> Option<Diagnostic> {
        let start = self.line_start(self.offset);
        // A key without a real space after it is found out only on the next line.
        let above = self.source[..start].trim_end().rfind('\n').unwrap_or(0);
        if let Some(colon) = self.source[above..self.offset].find(":\u{a0}") {
            return Some(false_space('\u{a0}', above + colon + 1));
        }
        if self.parser_message.contains("byte order mark") {
            let problem = Diagnostic::error("an invisible byte-order mark, U+FEFF, stands here");
            return Some(problem.at(self.span()).help("delete this character"));
        }
        let before = &self.source[start..self.offset];
        let (at, c) = before.char_indices().find(|(_, c)| "\u{85}\u{2028}\u{2029}".contains(*c))?;
        let problem = Diagnostic::error(format!("U+{:04X} does not end a line", u32::from(c)));
        let span = start + at..start + at + c.len_utf8();
        Some(problem.at(span).help("replace this character with a line break"))
    }

    /// A value that goes on in a line that is indented too little. A quote or a bracket that is
    /// never closed gives the same error, so the help names both.
    fn shallow_continuation(&self) -> Option<Diagnostic> {
        let (message, lines, closer) = match self.parser_message {
            "invalid indentation in quoted scalar" => (
                "this quoted text goes on in a line that is not indented deeper than its key",
                "its further lines",
                "quote",
            ),
            "invalid indentation" | "invalid indentation in flow construct" => (
                "this line is inside brackets, but is not indented deeper than their key",
                "the lines from here on",
                "bracket",
            ),
            _ => return None,
        };
        let before_key = &self.source[self.line_start(self.block_start)..self.block_start];
        let spaces = before_key.chars().count() + 2;
        Some(Diagnostic::error(message).at(self.span()).help(format!(
            "indent {lines} by {spaces} spaces, up to the closing {closer}; if that is missing, add it"
        )))
    }

    fn comment_without_space(&self) -> Option<Diagnostic> {
        self.parser_message.starts_with("comments must be separated").then(|| {
            let problem = Diagnostic::error("a comment must stand apart from what is before it");
            problem.at(self.span()).help("put a space before the '#'")
        })
    }

    fn block_mark_below_its_key(&self) -> Option<Diagnostic> {
        let rest = self.source[self.parsed_up_to..].strip_prefix(':')?.trim_start();
        let at = self.source.len() - rest.len();
        let mark = rest.chars().next().filter(|mark| matches!(mark, '|' | '>'))?;
        let is_on_later_line = self.line_start(at) > self.parsed_up_to;
        if !self.parser_message.contains("simple key") || !is_on_later_line {
            return None;
        }
        let problem =
            Diagnostic::error(format!("this '{mark}' is not indented deeper than its key"));
        Some(problem.at(at..at + 1).help("move it up to the key's line, after ': '"))
    }

    fn alias_before_colon(&self) -> Option<Diagnostic> {
        let alias = self.source[self.offset..].split_whitespace().next()?;
        (self.parser_message.contains("unknown anchor") && alias.ends_with(':')).then(|| {
            let colon = self.offset + alias.len() - 1;
            let problem = Diagnostic::error("this ':' is read as a part of the alias's name");
            problem.at(colon..colon + 1).help("put a space before the ':'")
        })
    }

    /// JSON writers spell an emoji as two escapes, of which neither is a character.
    fn surrogate_pair(&self) -> Option<Diagnostic> {
        const LENGTH: usize = r"\ud83d\ude00".len();
        if !self.parser_message.contains("invalid Unicode character escape") {
            return None;
        }
        self.source[self.offset..].match_indices(r"\u").find_map(|(at, _)| {
            let span = self.offset + at..self.offset + at + LENGTH;
            let pair = self.source.get(span.clone())?;
            let character: char = serde_json::from_str(&format!("\"{pair}\"")).ok()?;
            let problem = Diagnostic::error("YAML writes this character as one escape, not two");
            Some(problem.at(span).help(format!(r"write \U{:08X} instead", u32::from(character))))
        })
    }

    /// The parser's own message, with a guess at the fix.
    fn unknown_cause(&self) -> Diagnostic {
        let problem =
            Diagnostic::error(format!("invalid YAML: {}", self.parser_message)).at(self.span());
        let value = self.line().split_once(": ").map_or("", |(_, value)| value.trim());
        if value.contains(": ")
            || value.ends_with(':')
            || value.starts_with(['{', '*', '@', '`', '%'])
            || self.parser_message.starts_with("plain scalar cannot start")
        {
            problem.help(QUOTE_IT)
        } else if self.parser_message.contains("not allowed in this context") {
            problem.help("check the indentation, and that the key above has its ': '")
        } else {
            problem
        }
    }

    /// The character that the parser complains of.
    pub fn span(&self) -> Range<usize> {
        self.offset..self.source.ceil_char_boundary(self.offset + 1)
    }

    fn line(&self) -> &str {
        self.source[self.line_start(self.offset)..].lines().next().unwrap_or_default()
    }

    fn line_start(&self, offset: usize) -> usize {
        self.source[..offset].rfind('\n').map_or(0, |newline| newline + 1)
    }
}

/// The error for a character, such as a no-break space, that only looks like a space.
pub fn false_space(space: char, offset: usize) -> Diagnostic {
    let message = format!("U+{:04X} looks like a space, but not to YAML", u32::from(space));
    Diagnostic::error(message).at(offset..offset + space.len_utf8()).help("type ordinary spaces")
}
