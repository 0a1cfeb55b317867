//! What holds for any agents.yaml.

use std::collections::HashSet;

use super::{PlanOptions, Symbol, check, load, subject_at, symbols};
use crate::diagnostic::SourceFile;
use crate::protocol::LoadParams;

/// `check` and `load` agree, every problem has a place, and a plan keeps its word.
pub fn agents(text: &str) {
    const MAX_BYTES: usize = 1 << 16;
    let text = text.trim_start_matches('\u{feff}');
    let tools = ["search".to_owned(), "refund".to_owned()];
    let options = PlanOptions {
        allow_code: false,
        topic: None,
        tool_timeout: None,
        tools: Some(&tools),
        max_bytes: MAX_BYTES,
    };
    let report = check(SourceFile::new("agents.yaml", text), &options);
    report.assert_shown();
    let cursor = text.floor_char_boundary(text.len() * 2 / 3);
    assert!(subject_at(text, cursor).is_none_or(|(_, word)| text.get(word).is_some()));
    assert_symbols_are_in(text, &symbols(text));

    let params = LoadParams { text: Some(text.to_owned()), ..LoadParams::default() };
    let loaded = load(params, &tools, MAX_BYTES);
    assert_eq!(loaded.is_ok(), report.errors().next().is_none());
    let Ok(plan) = loaded else { return };
    let (mut names, mut keys) = (HashSet::new(), HashSet::new());
    for agent in &plan.agents {
        let name = &agent.name;
        assert!(names.insert(name) && keys.insert(&agent.key) && name != "user");
        assert!(name.len() <= 64 && name.starts_with(|c: char| c.is_ascii_alphabetic()));
        assert!(name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
        let is_granted = |tool| tools.contains(tool) && agent.declared_tools.contains(tool);
        assert!(agent.tools.iter().all(is_granted));
    }
    assert!(!plan.agents.is_empty());
    assert!(
        plan.tasks.iter().all(|task| keys.contains(&task.agent) && !task.prompt_parts.is_empty())
    );
}

fn assert_symbols_are_in(text: &str, symbols: &[Symbol]) {
    for symbol in symbols {
        assert!(text.get(symbol.span.clone()).is_some() && text.get(symbol.name.clone()).is_some());
        assert_symbols_are_in(text, &symbol.children);
    }
}
