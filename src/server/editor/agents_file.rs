//! What can be written at the cursor in an agents.yaml.

use std::ops::Range;

use gen_lsp_types::CompletionItemKind as Kind;

use super::target::{CursorChoice, CursorTarget, fenced};
use super::tools::{LoadedTools, ToolSummary};
use crate::agents::{self, KnownPlaceholder, SectionKey, YamlSubject};

pub fn target_at(text: &str, offset: usize, tools: &LoadedTools) -> Option<CursorTarget> {
    let (subject, span) = agents::subject_at(text, offset)?;
    let written = &text[span.clone()];
    Some(match subject {
        YamlSubject::Key { section, present, has_colon } => {
            let present: Vec<_> = present.iter().filter_map(|key| section.key(key)).collect();
            let absent = section.keys().iter().filter(|key| !present.contains(key));
            let choice =
                |key: &SectionKey| CursorChoice::new(&key.name, Kind::Property).with_doc(&key.doc);
            let referents = section.key(written).map(choice).into_iter().collect();
            let colon = if has_colon { "" } else { ": " };
            CursorTarget { span, offered: absent.map(choice).collect(), referents }
                .with_spelling(|key| Some(key.name.clone() + colon))
        }
        YamlSubject::Tool => {
            let tools = tools.all();
            // A role may name a tool by its class.
            let by_class = || tools.iter().find(|it| it.class_name.as_deref() == Some(written));
            let referents = tools.iter().find(|tool| tool.name == written).or_else(by_class);
            let referents = referents.map(ToolSummary::choice).into_iter().collect();
            CursorTarget {
                span,
                offered: tools.iter().map(ToolSummary::choice).collect(),
                referents,
            }
        }
        YamlSubject::Agent(keys) => {
            let agent = |key: Range<usize>| {
                CursorChoice::new(&text[key.clone()], Kind::Reference).defined_here(key)
            };
            CursorTarget::new(span, written, keys.into_iter().map(agent).collect())
        }
        YamlSubject::Framework => {
            let names = agents::OWN_FRAMEWORKS.iter();
            CursorTarget::new(
                span,
                written,
                names.map(|it| CursorChoice::new(it, Kind::EnumMember)).collect(),
            )
        }
        YamlSubject::Placeholder { known, missing_braces } => {
            let choices = known.into_iter().map(|known| placeholder(text, known)).collect();
            CursorTarget::new(span, written, choices)
                .with_spelling(|it| Some(it.name.clone() + missing_braces))
        }
    })
}

fn placeholder(
    text: &str,
    KnownPlaceholder { name, doc, key, value }: KnownPlaceholder,
) -> CursorChoice {
    let value = value.map(|span| &text[span]);
    let doc = match (doc, value) {
        (Some(doc), Some(value)) => Some(format!("{doc}\n{}", fenced(&[value]))),
        (Some(doc), None) => Some(doc.to_owned()),
        (None, value) => value.map(|value| fenced(&[value])),
    };
    let choice = CursorChoice {
        detail: value.map(str::to_owned),
        doc,
        ..CursorChoice::new(name, Kind::Variable)
    };
    match key {
        Some(key) => choice.defined_here(key),
        None => choice,
    }
}
