//! What can stand at a place in an agents.yaml.

use std::ops::Range;

use gen_lsp_types::CompletionItemKind as Kind;

use super::place::{Choice, Place, fenced};
use super::tools::{LoadedTools, ToolSummary};
use crate::agents::{self, Key, Placeholder, Subject};

pub fn place_at(text: &str, offset: usize, tools: &LoadedTools) -> Option<Place> {
    let (subject, span) = agents::subject_at(text, offset)?;
    let written = &text[span.clone()];
    Some(match subject {
        Subject::Key { section, present, has_colon } => {
            let present: Vec<_> = present.iter().filter_map(|key| section.key(key)).collect();
            let absent = section.keys().iter().filter(|key| !present.contains(key));
            let choice = |key: &Key| Choice::new(&key.name, Kind::Property).explained(&key.doc);
            let meant = section.key(written).map(choice).into_iter().collect();
            let colon = if has_colon { "" } else { ": " };
            Place { span, offered: absent.map(choice).collect(), meant }
                .spelt(|key| Some(key.name.clone() + colon))
        }
        Subject::Tool => {
            let tools = tools.all();
            // A role may name a tool by its class.
            let by_class = || tools.iter().find(|it| it.class_name.as_deref() == Some(written));
            let meant = tools.iter().find(|tool| tool.name == written).or_else(by_class);
            let meant = meant.map(ToolSummary::choice).into_iter().collect();
            Place { span, offered: tools.iter().map(ToolSummary::choice).collect(), meant }
        }
        Subject::Agent(keys) => {
            let agent = |key: Range<usize>| {
                Choice::new(&text[key.clone()], Kind::Reference).defined_here(key)
            };
            Place::new(span, written, keys.into_iter().map(agent).collect())
        }
        Subject::Framework => {
            let names = agents::OWN_FRAMEWORKS.iter();
            Place::new(span, written, names.map(|it| Choice::new(it, Kind::EnumMember)).collect())
        }
        Subject::Placeholder { known, missing_braces } => {
            let choices = known.into_iter().map(|known| placeholder(text, known)).collect();
            Place::new(span, written, choices).spelt(|it| Some(it.name.clone() + missing_braces))
        }
    })
}

fn placeholder(text: &str, Placeholder { name, doc, key, value }: Placeholder) -> Choice {
    let value = value.map(|span| &text[span]);
    let doc = doc.map(str::to_owned).into_iter().chain(value.map(|value| fenced(&[value])));
    let choice = Choice {
        detail: value.map(str::to_owned),
        doc: doc.reduce(|doc, value| format!("{doc}\n{value}")),
        ..Choice::new(name, Kind::Variable)
    };
    key.into_iter().fold(choice, Choice::defined_here)
}
