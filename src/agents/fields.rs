//! Reads typed values out of the tree, and reports each key that will not be acted on.

use std::ops::Range;

use indexmap::IndexMap;
use indexmap::map::Entry;

use super::format::Section;
use super::problems::{Problems, quoted};
use super::syntax::QUOTE_IT;
use super::yaml::{YamlNode, YamlValue};
use crate::diagnostic::Diagnostic;

/// Text from the file, trimmed and never empty.
#[derive(Debug, Clone)]
pub struct SpannedText<'a> {
    pub value: &'a str,
    pub span: Range<usize>,
}

impl<'a> SpannedText<'a> {
    /// `None` if the node is blank, or is not text.
    pub fn of(node: &'a YamlNode) -> Option<Self> {
        let YamlValue::Text(text) = &node.value else { return None };
        let value = text.trim();
        (!value.is_empty()).then(|| Self { value, span: node.span.clone() })
    }

    /// As [`Self::of`], but a list or a map is an error, whose message calls the value `what`.
    pub fn expect(node: &'a YamlNode, what: &str, problems: &mut Problems) -> Option<Self> {
        if !node.is_scalar() {
            problems.add(wrong_kind(node, what, "text").help(QUOTE_IT));
        }
        Self::of(node)
    }

    pub fn quoted(&self) -> String {
        quoted(self.value)
    }

    /// Places `problem` at the span that [`Self::find`] gave. If it gave none, the problem covers
    /// the whole text and loses its fix, which would replace all of that.
    pub fn place(&self, problem: Diagnostic, found: Option<Range<usize>>) -> Diagnostic {
        match found {
            Some(span) => problem.at(span),
            None => Diagnostic { replacement: None, ..problem }.at(self.span.clone()),
        }
    }

    /// Where `part` stands in the file, from offset `from` on. Escapes or folding may hide it.
    pub fn find(&self, part: &str, from: usize, source: &str) -> Option<Range<usize>> {
        // Looking further would make a long text with many parts cost its length squared.
        const FURTHEST: usize = 16 * 1024;
        let from = from.max(self.span.start);
        let to = source.floor_char_boundary(self.span.end.min(from + FURTHEST));
        let start = from + source.get(from..to)?.find(part)?;
        Some(start..start + part.len())
    }
}

/// A member of a map, or of a list, which has no key.
pub struct YamlMember<'a> {
    pub key: Option<SpannedText<'a>>,
    pub node: &'a YamlNode,
}

impl YamlMember<'_> {
    /// Where to point for a problem with the member as a whole.
    pub fn span(&self) -> Range<usize> {
        let first_key = match &self.node.value {
            YamlValue::Map(entries) => entries.first().map(|(key, _)| &key.span),
            _ => None,
        };
        self.key.as_ref().map(|key| &key.span).or(first_key).unwrap_or(&self.node.span).clone()
    }
}

/// One map's values, under the keys that its section acts on.
pub struct SectionFields<'a> {
    section: Section,
    /// By the key's proper spelling: the key as it is written, and its value.
    known: IndexMap<&'static str, (SpannedText<'a>, &'a YamlNode)>,
}

impl<'a> SectionFields<'a> {
    pub fn read(node: &'a YamlNode, section: Section, problems: &mut Problems) -> Option<Self> {
        if !matches!(node.value, YamlValue::Map(_) | YamlValue::Null) {
            let example = &section.keys()[0].name;
            let problem = wrong_kind(node, section.noun(), "a map");
            problems.add(problem.help(format!("write keys and values, as in '{example}: ...'")));
            return None;
        }
        let spelling = |key: &'a str| section.key(key).map_or(key, |known| known.name.as_str());
        let entries = entries(node, &spelling, problems);
        let mut known = IndexMap::new();
        for (key, value) in entries.values() {
            let Some(name) = section.key(key.value).map(|known| known.name.as_str()) else {
                let all = section.keys().iter().map(|known| known.name.as_str());
                let unused = all.filter(|name| !entries.contains_key(name));
                if problems.takes_warnings() {
                    problems.add(not_acted_on(key, section, unused));
                }
                continue;
            };
            if name != key.value {
                let problem = Diagnostic::warning(format!("{} is read as '{name}'", key.quoted()));
                let problem = Diagnostic { replacement: Some(name.to_owned()), ..problem };
                problems.add(problem.at(key.span.clone()));
            }
            known.insert(name, (key.clone(), *value));
        }
        Some(Self { section, known })
    }

    /// The value under `name`, where null counts as absent.
    pub fn get(&self, name: &str) -> Option<&'a YamlNode> {
        debug_assert!(self.section.key(name).is_some(), "format.rs lacks '{name}'");
        let (_, node) = self.known.get(name)?;
        Some(*node).filter(|node| !matches!(node.value, YamlValue::Null))
    }

    pub fn key_span(&self, name: &str) -> Option<Range<usize>> {
        self.known.get(name).map(|(key, _)| key.span.clone())
    }

    pub fn text(&self, name: &str, problems: &mut Problems) -> Option<SpannedText<'a>> {
        SpannedText::expect(self.get(name)?, &format!("'{name}'"), problems)
    }

    /// The text under `name`, else that under `fallback`.
    pub fn text_or(
        &self,
        name: &str,
        fallback: &str,
        problems: &mut Problems,
    ) -> Option<SpannedText<'a>> {
        let Some(text) = self.text(name, problems) else { return self.text(fallback, problems) };
        self.warn_if_unused(fallback, name, problems);
        Some(text)
    }

    /// Warns, if the key `unused` has a value, that the key `used` takes its place.
    pub fn warn_if_unused(&self, unused: &str, used: &str, problems: &mut Problems) {
        if self.get(unused).is_some()
            && let Some(span) = self.key_span(unused)
        {
            let message = format!("'{unused}' is not used, because there is also '{used}'");
            problems.add(Diagnostic::warning(message).at(span));
        }
    }

    /// What is under `name`, which may be a map or a list.
    pub fn members(&self, name: &str, problems: &mut Problems) -> Vec<YamlMember<'a>> {
        let Some(node) = self.get(name) else { return Vec::new() };
        match &node.value {
            YamlValue::List(items) => {
                let filled = items.iter().filter(|item| !matches!(item.value, YamlValue::Null));
                filled.map(|item| YamlMember { key: None, node: item }).collect()
            }
            YamlValue::Map(_) => {
                let entries = entries(node, &|key| key, problems).into_values();
                entries.map(|(key, node)| YamlMember { key: Some(key), node }).collect()
            }
            YamlValue::Text(_) | YamlValue::Null => {
                problems.add(wrong_kind(node, &format!("'{name}'"), "a map or a list"));
                Vec::new()
            }
        }
    }
}

/// A map's keys and values, by the `spelling` of each key, with merge keys (`<<`) resolved.
pub fn entries<'a>(
    node: &'a YamlNode,
    spelling: &dyn Fn(&'a str) -> &'a str,
    problems: &mut Problems,
) -> IndexMap<&'a str, (SpannedText<'a>, &'a YamlNode)> {
    let YamlValue::Map(written) = &node.value else { return IndexMap::new() };
    let (mut merged, mut own) = (IndexMap::new(), IndexMap::new());
    for (key, value) in written {
        let Some(key) = SpannedText::of(key) else {
            problems.add(wrong_kind(key, "a key", "text"));
            continue;
        };
        if key.value == "<<" {
            let sources = match &value.value {
                YamlValue::List(items) => items.as_slice(),
                _ => std::slice::from_ref(value),
            };
            for source in sources {
                if !matches!(source.value, YamlValue::Map(_)) {
                    problems.add(wrong_kind(source, "what '<<' merges", "a map"));
                }
                for (name, entry) in entries(source, spelling, problems) {
                    merged.entry(name).or_insert(entry);
                }
            }
        } else if let Entry::Vacant(slot) = own.entry(spelling(key.value)) {
            slot.insert((key, &**value));
        } else {
            let problem = Diagnostic::error(format!("the key {} is repeated", key.quoted()));
            problems.add(problem.at(key.span).help("remove or rename one of the two"));
        }
    }
    merged.extend(own);
    merged
}

pub fn wrong_kind(node: &YamlNode, what: &str, expected: &str) -> Diagnostic {
    let found = match &node.value {
        YamlValue::Null => "nothing".to_owned(),
        YamlValue::Text(text) => quoted(text),
        YamlValue::List(_) => "a list".to_owned(),
        YamlValue::Map(_) => "a map".to_owned(),
    };
    Diagnostic::error(format!("{what} must be {expected}, not {found}")).at(node.span.clone())
}

fn not_acted_on<'k>(
    key: &SpannedText,
    section: Section,
    unused: impl Iterator<Item = &'k str>,
) -> Diagnostic {
    let problem = Diagnostic::warning(format!("sidecall does not act on {}", key.quoted()));
    let problem = problem.at(key.span.clone());
    let belongs_to = |other: Section| other != section && other.key(key.value).is_some();
    if key.value == "model" {
        problem.help("an agent's 'llm' names its model")
    } else if key.value != "name" && belongs_to(Section::Agent) {
        problem.help("it is read directly under an agent")
    } else if key.value == "expected_output" {
        problem.help("it is read under a task")
    } else {
        // `toolsets` holds `tools`, but is another framework's key and no misspelling.
        let similar = unused.filter(|name| name.len().abs_diff(key.value.len()) <= 2);
        problem.suggest(crate::suggest::best(key.value, similar))
    }
}
