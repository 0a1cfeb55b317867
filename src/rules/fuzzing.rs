//! What holds for any condition of a rule, and for any pattern.

use std::sync::Arc;

use super::allowance::Allowance;
use super::pattern::Re2Pattern;
use super::{Action, Amount, Approvers, Facts, Rule, RuleText, Rules, Run, ToolTraits, cursor};
use crate::json::Document;

const ARGUMENTS: &str = r#"{"n": 12.5, "s": "aé", "l": [1, "x", null], "o": {"k": true}}"#;

/// A call is allowed only if the condition of a rule that denies is false. The rule means the same
/// once it has been stored with an approval, and a cursor in it is at a place in its text.
pub fn rule(when: &str) {
    let offset = when.floor_char_boundary(when.len() * 2 / 3);
    assert!(cursor::subject_at(when, offset).is_none_or(|(_, word)| when.get(word).is_some()));
    if let Some(amount) = Amount::parse(when).filter(|amount| !amount.is_too_large()) {
        assert_eq!(Amount::parse(&amount.to_string()), Some(amount));
    }

    let Ok(rule) = Rule::compile(RuleText {
        label: "rule".into(),
        tool: "*".into(),
        when: Some(when.into()),
        action: Action::Deny,
        reason: None,
        approvers: Approvers::default(),
    }) else {
        return;
    };
    let rule = Arc::new(rule);
    let arguments = Document::parse(ARGUMENTS);
    let context = serde_json::from_str(r#"{"userId": "u"}"#).unwrap();
    let facts =
        Facts { tool: "t", args: arguments.root(), context: &context, run: &Run::default() };
    let holds = Rules::try_condition(&rule, facts, ToolTraits::default());
    let rules = Rules::new([rule], Action::Allow);
    let action = rules.judge(facts).action;
    assert_eq!(action == Action::Allow, holds == Ok(false));
    assert_eq!(Rules::restore(&rules.snapshot()).unwrap().judge(facts).action, action);
}

/// A pattern means the same inside a group, and a quoted text matches itself. The input is a
/// pattern, a line end, and a text to search.
pub fn pattern(input: &str) {
    let (source, text) = input.split_once('\n').unwrap_or((input, ""));
    let compile = |source: &str| Re2Pattern::computed(source, &Allowance::for_call(0));
    // An open \Q would quote the group's closing bracket.
    if let Ok(pattern) = compile(source)
        && !source.contains(r"\Q")
        && let Ok(grouped) = compile(&format!("(?:{source})"))
    {
        assert_eq!(pattern.is_found_in(text), grouped.is_found_in(text));
    }
    if !text.contains('\\') {
        assert!(compile(&format!(r"^\Q{text}\E$")).unwrap().is_found_in(text));
    }
}
