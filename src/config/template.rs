//! A command's argv with placeholders. No shell is involved, and a value is never read again
//! for placeholders, so it stays the text that it is.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::json::child_pointer;
use crate::json::{Kind, Node};
use crate::protocol::Issue;

/// What the system lets one word, and a whole argv, take at most.
const WORD_BYTES: usize = if cfg!(target_os = "linux") { (128 << 10) - 1 } else { 1 << 20 };
const ARGV_BYTES: usize = 6 << 20;
/// What a word takes besides its text: its pointer, and its NUL.
const WORD_OVERHEAD: usize = 9;

/// An argv in which `{name}` stands for an argument, and `{{name}}` for the text `{name}`.
#[derive(Debug, Clone, PartialEq)]
pub struct ArgvTemplate {
    words: Vec<Vec<WordPart>>,
    /// The placeholders whose value may start a word with `-`.
    allow_dash: Vec<String>,
    /// The options that take no value.
    flags: Vec<String>,
}

/// A word that may be the value of the literal option before it, and has words after it. If it
/// were left out, the option would take one of those.
pub struct OptionSlot<'a> {
    /// The word's place in the argv.
    pub index: usize,
    pub option: &'a str,
    /// The placeholders in the word.
    pub names: Vec<&'a str>,
    /// The word is nothing but a placeholder, so an empty list leaves it out too.
    pub takes_list: bool,
}

/// An argv as far as it is filled.
struct PartialArgv<'a> {
    arguments: HashMap<&'a str, Node<'a>>,
    argv: Vec<String>,
    bytes: usize,
    issues: Vec<Issue>,
    /// True until a `--` that the program is sure to read as the end of its options.
    in_options: bool,
}

#[derive(Debug, Clone, PartialEq)]
enum WordPart {
    Text(String),
    Placeholder(String),
}

impl ArgvTemplate {
    /// The program, `argv[0]`, is taken as it is.
    pub fn new(argv: &[String], allow_dash: Vec<String>, flags: Vec<String>) -> Self {
        let program = argv.first().map(|program| vec![WordPart::Text(program.clone())]);
        let words = program.into_iter().chain(argv.iter().skip(1).map(|word| parts(word)));
        Self { words: words.collect(), allow_dash, flags }
    }

    /// The argv for one call. A word is left out if one of its arguments is absent or null, and
    /// a word that is nothing but a placeholder is repeated for each item of a list.
    pub fn fill(&self, arguments: Node) -> Result<Vec<String>, Vec<Issue>> {
        let names = self.words.iter().flat_map(|word| names_in(word));
        let mut partial = PartialArgv {
            arguments: names.filter_map(|name| Some((name, arguments.get(name)?))).collect(),
            argv: Vec::new(),
            bytes: 0,
            issues: Vec::new(),
            in_options: true,
        };
        let slots: Vec<_> = self.option_slots().collect();
        // The issue for an option's value that was left out. It counts only if another word
        // follows.
        let mut gap = None;
        // Whether an option may have lost its value, and so would take the next `--` as one.
        let mut lacks_value = false;
        for (index, word) in self.words.iter().enumerate() {
            if let Some(name) = partial.missing_in(word) {
                let slot = slots.iter().find(|slot| slot.index == index);
                if let Some(OptionSlot { option, .. }) = slot {
                    let problem = format!(
                        "needs a value: without one, '{option}' could take the next word in its place"
                    );
                    gap = gap.or(Some(issue(name, &problem)));
                }
                lacks_value |= self.may_be_options_value(index);
                continue;
            }
            partial.issues.extend(gap.take());
            self.add(word, &mut partial);
            if literal(word) == Some("--") {
                partial.in_options = lacks_value;
                lacks_value = false;
            }
        }
        if partial.issues.is_empty() { Ok(partial.argv) } else { Err(partial.issues) }
    }

    pub fn option_slots(&self) -> impl Iterator<Item = OptionSlot<'_>> {
        self.words.windows(3).enumerate().filter_map(|(before, words)| {
            let [option, word, next] = words else { return None };
            let option = self.option_that_may_take_value(option)?;
            // In `git log --oneline {rev} -- {path}`, the option is most likely a flag. So `{rev}`
            // may be left out, and `fill` then does not trust the `--` to end the options.
            let is_usual_flag = option.starts_with("--") && literal(next) == Some("--");
            let names: Vec<_> = names_in(word).collect();
            (!names.is_empty() && !is_option(word) && !is_usual_flag).then_some(OptionSlot {
                index: before + 1,
                option,
                names,
                takes_list: word.len() == 1,
            })
        })
    }

    /// Whether only values lie between this word and an option that may take some, as the two of
    /// `jq --arg name {value}` do.
    fn may_be_options_value(&self, index: usize) -> bool {
        let nearest_option = self.words[1..=index].iter().rfind(|word| is_option(word));
        nearest_option.is_some_and(|word| self.option_that_may_take_value(word).is_some())
    }

    /// The word, if it is a literal option that may take the next word as its value. `--depth=2`
    /// and `-n5` already have theirs.
    fn option_that_may_take_value<'w>(&self, word: &'w [WordPart]) -> Option<&'w str> {
        let option = literal(word).filter(|text| text.starts_with('-'))?;
        let is_complete = matches!(option, "-" | "--")
            || option.contains('=')
            || (!option.starts_with("--") && option.ends_with(|c: char| c.is_ascii_digit()))
            || self.flags.iter().any(|flag| flag == option);
        (!is_complete).then_some(option)
    }

    fn add(&self, word: &[WordPart], partial: &mut PartialArgv) {
        let Some(list) = partial.list_for(word) else {
            let filled = self.fill_word(word, |name| partial.arguments.get(name).copied(), partial);
            partial.push(filled);
            return;
        };
        for item in list.items().filter(|item| item.kind() != Kind::Null) {
            let filled = self.fill_word(word, |_| Some(item), partial);
            let is_refused = filled.is_err();
            partial.push(filled);
            if is_refused {
                return;
            }
        }
    }

    fn fill_word<'a>(
        &self,
        parts: &[WordPart],
        value_of: impl Fn(&str) -> Option<Node<'a>>,
        partial: &PartialArgv,
    ) -> Result<String, Issue> {
        let mut word = String::new();
        // The placeholder that decides how the word starts, by its own text or by being empty.
        let mut leader = None;
        for part in parts {
            match part {
                WordPart::Text(text) => word.push_str(text),
                WordPart::Placeholder(name) => {
                    let text = value_of(name).and_then(text_of);
                    let Some(text) = text.filter(|text| word.len() + text.len() <= WORD_BYTES)
                    else {
                        return Err(too_long(name, "one argument", WORD_BYTES));
                    };
                    if partial.bytes + word.len() + text.len() > ARGV_BYTES {
                        return Err(too_long(name, "all the arguments", ARGV_BYTES));
                    }
                    if text.contains('\0') {
                        return Err(issue(name, "must not hold a NUL character"));
                    }
                    if word.is_empty() {
                        leader = Some(name);
                    }
                    word.push_str(&text);
                }
            }
        }
        if let Some(name) = leader
            && partial.in_options
            && word.starts_with('-')
            && !self.allow_dash.contains(name)
        {
            let problem = "must not start with '-', which the command would take for an option";
            return Err(issue(name, problem));
        }
        Ok(word)
    }
}

impl<'a> PartialArgv<'a> {
    /// The first placeholder of the word that has no value. Such a word is left out.
    fn missing_in<'w>(&self, word: &'w [WordPart]) -> Option<&'w str> {
        let is_null = |node: Node| node.kind() == Kind::Null;
        match self.list_for(word) {
            Some(list) if list.items().all(is_null) => names_in(word).next(),
            Some(_) => None,
            None => {
                names_in(word).find(|name| self.arguments.get(name).copied().is_none_or(is_null))
            }
        }
    }

    /// The list that is the word's value, if the word is nothing but a placeholder.
    fn list_for(&self, word: &[WordPart]) -> Option<Node<'a>> {
        let [WordPart::Placeholder(name)] = word else { return None };
        self.arguments.get(name.as_str()).copied().filter(|value| value.kind() == Kind::Array)
    }

    fn push(&mut self, word: Result<String, Issue>) {
        match word {
            Ok(word) => {
                self.bytes += word.len() + WORD_OVERHEAD;
                self.argv.push(word);
            }
            Err(issue) if self.issues.contains(&issue) => {}
            Err(issue) => self.issues.push(issue),
        }
    }
}

/// A string as it is, and anything else as compact JSON. `None` if that is too long to parse.
fn text_of(value: Node<'_>) -> Option<Cow<'_, str>> {
    if let Some(text) = value.as_str() {
        return Some(text);
    }
    (value.text().len() <= WORD_BYTES).then(|| value.to_value().to_string().into())
}

fn literal(word: &[WordPart]) -> Option<&str> {
    if let [WordPart::Text(text)] = word { Some(text) } else { None }
}

fn is_option(word: &[WordPart]) -> bool {
    matches!(word, [WordPart::Text(text), ..] if text.starts_with('-'))
}

fn names_in(word: &[WordPart]) -> impl Iterator<Item = &str> {
    word.iter().filter_map(|part| match part {
        WordPart::Placeholder(name) => Some(name.as_str()),
        WordPart::Text(_) => None,
    })
}

fn too_long(name: &str, what: &str, most: usize) -> Issue {
    issue(name, &format!("is too long: {what} of a command may take {most} bytes"))
}

/// The names of the placeholders in one word of an argv.
pub fn placeholders(word: &str) -> impl Iterator<Item = String> {
    parts(word).into_iter().filter_map(|part| match part {
        WordPart::Placeholder(name) => Some(name),
        WordPart::Text(_) => None,
    })
}

fn issue(name: &str, problem: &str) -> Issue {
    Issue { path: child_pointer("", name), message: format!("'{name}' {problem}.") }
}

/// Braces around anything but a name are text, so `{}` and `{print $1}` need no escaping.
fn parts(word: &str) -> Vec<WordPart> {
    let (mut parts, mut text, mut rest) = (Vec::new(), String::new(), word);
    while let Some((before, inside)) = rest.split_once('{') {
        text.push_str(before);
        let escaped = inside.strip_prefix('{').and_then(|inside| name_until(inside, "}}"));
        rest = if let Some((name, after)) = escaped {
            text.extend(["{", name, "}"]);
            after
        } else if let Some((name, after)) = name_until(inside, "}") {
            parts.extend([
                WordPart::Text(std::mem::take(&mut text)),
                WordPart::Placeholder(name.into()),
            ]);
            after
        } else {
            text.push('{');
            inside
        };
    }
    parts.push(WordPart::Text(text + rest));
    parts.retain(|part| *part != WordPart::Text(String::new()));
    parts
}

fn name_until<'a>(text: &'a str, closing: &str) -> Option<(&'a str, &'a str)> {
    let end = text.find(|c: char| !(c.is_alphanumeric() || c == '_' || c == '-'))?;
    let (name, after) = text.split_at(end);
    let is_name = name.starts_with(|c: char| c.is_alphabetic() || c == '_');
    if !is_name {
        return None;
    }
    Some((name, after.strip_prefix(closing)?))
}
