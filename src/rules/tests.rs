//! Rules, from their text to their verdicts.

use std::sync::Arc;

use proptest::prelude::*;
use serde_json::json;

use super::input::NumberMode;
use super::pattern::Syntax;
use super::*;
use crate::json::Document;
use crate::protocol::Arguments;

fn rule(tool: &str, when: Option<&str>, action: Action) -> Result<Arc<Rule>, CompileError> {
    let (label, when) = (format!("{tool} {action:?}"), when.map(String::from));
    Rule::compile(RuleText {
        label,
        tool: tool.into(),
        when,
        action,
        reason: None,
        approvers: Approvers::default(),
    })
    .map(Arc::new)
}

fn holds(when: &str, args: &str) -> Result<bool, String> {
    let rule = rule("*", Some(when), Action::Ask).unwrap_or_else(|error| panic!("{when}: {error}"));
    with_facts("refund", args, r#"{"userId": "ann"}"#, |facts| {
        Rules::try_condition(&rule, facts, ToolTraits::default())
    })
}

fn with_facts<T>(tool: &str, args: &str, context: &str, judge: impl FnOnce(Facts) -> T) -> T {
    let (args, context) = (Document::parse(args), serde_json::from_str(context).unwrap());
    judge(Facts { tool, args: args.root(), context: &context, run: &Run::default() })
}

#[test]
fn numbers_are_exact_and_of_one_kind() {
    for (when, amount) in [
        ("args.amount > 100", "100.5"),
        ("args.amount > 100", "100.00000000000000000000000001"),
        ("args.amount > 100", "1e400"),
        ("args.amount > 0", "1e-400"),
        ("args.amount > 99.5", "100"),
        ("args.amount == 100", "1.000e2"),
        ("args.amount in [1, 2, 3]", "2.0"),
        ("args.amount > 9007199254740992", "9007199254740993"),
        ("args.amount > 1e29", "100000000000000000000000000001"),
        ("args.amount == 100000000000000000000000000001.0", "100000000000000000000000000001"),
        ("'é日本' != '' && args.amount == -0.10000000000000000001", "-0.10000000000000000001"),
        ("args.amount == - 1.5", "-1.5"),
        ("args.amount + 0.2 == .3", "0.1"),
        ("args.amount * 3 > 100", "33.34"),
        ("args.amount / 2 == 3.5", "7"),
        ("args.amount / 3 * 3 == 1", "1"),
        ("args.amount % 1 == 0.5", "7.5"),
        ("args.amount + 1 > 9223372036854775807", "9223372036854775807"),
        ("int(args.amount) == -7 && string(args.amount) == '-7.25'", "-7.250"),
        ("double(args.amount) > 100 && type(args.amount) == string", "\"100.5\""),
    ] {
        assert_eq!(holds(when, &format!(r#"{{"amount": {amount}}}"#)), Ok(true), "{when} {amount}");
    }
}

#[test]
fn conditions_see_the_tool_the_arguments_and_the_context() {
    let args = r#"{"to": " A@x.org ", "items": [{"n": 1}, {"n": 5}], "note": null}"#;
    for when in [
        "tool == 'refund' && context.userId == 'ann'",
        "has(args.note) && args.note == null && !has(args.other) && 'to' in args",
        "args.to.trim().lowerAscii().split('@') == ['a', 'x.org']",
        r"args.to.matches('@x\\.org') && !args.to.matches(tool)",
        "args.items.exists(i, i.n > 4) && args.items.exists_one(i, i == {'n': 1})",
        "args.items.map(i, i.n > 1, i.n * 2) == [10] && args.all(key, size(key) < 6)",
        "args.items.all(i, args.items.filter(j, j.n >= i.n).size() >= 1)",
        "(args.missing > 1 || true) && !(args.missing > 1 && false)",
    ] {
        assert_eq!(holds(when, args), Ok(true), "{when}");
    }
}

#[test]
fn a_failure_names_its_cause_and_quotes_no_value() {
    let args = r#"{"text": "hunter2", "huge": 1e999999999, "list": [1]}"#;
    for (when, cause) in [
        ("args.amount > 1", "args.amount is missing"),
        ("args.text > 1", "'>' does not work on a string and a number"),
        ("args.text", "it gives a string where true or false is needed"),
        ("args.text.x == 1", "a string has no field 'x'"),
        ("int(args.text) > 1", "a string does not hold a number"),
        ("args[args.text] == 1", "a key in [ ] is missing from its map"),
        ("args.list[1] == 1", "an index is past the end of its list"),
        ("args.huge > 1", "a number has over 1000 digits"),
        ("1 / 0 > 1", "it divides by zero"),
    ] {
        assert_eq!(holds(when, args), Err(cause.into()), "{when}");
    }
}

#[test]
fn work_is_bounded_whatever_the_arguments() {
    let args = json!({"list": vec![1; 3000], "text": "a".repeat(1 << 20)}).to_string();
    for when in [
        "args.list.all(a, args.list.all(b, args.list.all(c, a == c)))",
        "args.list.all(a, args.text + args.text != '')",
        "args.list.exists(a, args.text.matches('b')) || true",
    ] {
        assert!(holds(when, &args).unwrap_err().contains("steps"), "{when}");
    }
    let squares = format!("[1e300]{}[0] > 0", ".map(x, x * x)".repeat(20));
    assert!(holds(&squares, "{}").is_err());
}

#[test]
fn spaces_are_paid_for_like_any_other_text() {
    let args =
        format!(r#"{{"list": {}, "wide": [{}1]}}"#, json!(vec![1; 3000]), " ".repeat(1 << 20));
    assert!(holds("args.list.all(a, args.wide[0] == 1)", &args).unwrap_err().contains("steps"));
}

#[test]
fn memory_is_bounded_by_what_is_alive_at_once() {
    let args = json!({"list": vec![1; 1000], "text": "a".repeat(100_000)}).to_string();
    for when in [
        "args.list.map(a, args.text + 'b').size() > 0",
        "args.list.map(a, args.list + args.list).size() > 0",
    ] {
        assert!(holds(when, &args).unwrap_err().contains("memory"), "{when}");
    }
    assert_eq!(holds("args.list.all(a, size(args.text + 'b') > 0)", &args), Ok(true));
}

#[test]
fn a_loop_may_look_into_large_values_at_every_turn() {
    let numbers: Vec<_> = (0..20_000).collect();
    let table: Arguments = numbers.iter().map(|n| (format!("\"{n}"), json!(n))).collect();
    let args = json!({"list": numbers, "table": table, "text": "\n".repeat(1 << 20)});
    for when in [
        "args.list.all(n, args.list[n] == n && args.text != '')",
        r#"args.table.all(key, '"' + string(args.table[key]) == key) && !('1' in args.table)"#,
        "args.table == args.table && args.list.filter(n, n > 9).map(n, n - 1)[0] == 9",
    ] {
        assert_eq!(holds(when, &format!("{args:#}")), Ok(true), "{when}");
    }
}

#[test]
fn arguments_can_be_judged_as_doubles() {
    for (when, amount, as_written) in [
        ("args.n[0] >= 100", "99.99999999999999999999", Action::Allow),
        ("args.n[0] == 0", "1e-400", Action::Allow),
        ("args.n[0] == 9007199254740992", "9007199254740993.0", Action::Allow),
        ("args.n[0] == 9007199254740993", "9007199254740993", Action::Deny),
        ("args.n[0] == 0.1", "0.10", Action::Deny),
        ("args.n[0] > 1e308", "1e400", Action::Deny),
        ("context.n < 100", "0", Action::Deny),
    ] {
        let rules = Rules::new([rule("*", Some(when), Action::Deny).unwrap()], Action::Allow);
        let context = r#"{"n": 99.99999999999999999999}"#;
        let (exact, rounded) =
            with_facts("pay", &format!(r#"{{"n": [{amount}]}}"#), context, |facts| {
                (rules.judge(facts), rules.judge_with(facts, NumberMode::AsDoubles))
            });
        assert_eq!(exact.action, as_written, "{when}");
        assert_eq!((rounded.action, rounded.reason), (Action::Deny, None), "{when}");
    }
}

#[test]
fn mistakes_are_found_when_a_rule_is_compiled() {
    let (chain, parentheses) = (vec!["1"; 4000].join("+") + " > 1", "(".repeat(5000));
    for (when, message) in [
        ("arg.amount > 1", "unknown variable 'arg'"),
        ("'web' in run.tag", "unknown field 'tag'"),
        ("args.l.all(x, true) && x", "unknown variable 'x'"),
        ("args.to.startswith('a')", "unknown function 'startswith'"),
        ("size(args.a, 1) > 1", "'size' works on one value"),
        ("args.a.all(1, true)", "'all' is written as"),
        ("has(args)", "'has' takes one field"),
        ("args.amount + 1", "the condition does not give true or false"),
        ("args.to.matches('(')", "the pattern is not valid: unclosed group"),
        ("args.amount >", "the condition is not valid CEL"),
        ("args.a == 'x", "the condition is not valid CEL"),
        ("args.a ≥ 1", "the condition is not valid CEL"),
        (" ", "the condition is empty"),
        (&chain, "the condition"),
        (&parentheses, "the condition"),
    ] {
        let error = rule("*", Some(when), Action::Ask).unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn the_strictest_match_wins_and_a_failure_denies() {
    let all = [
        rule("*", Some("args.n > 0"), Action::Allow),
        rule("re*", Some("args.n > 10"), Action::Ask),
        rule("refund", Some("args.n > 100"), Action::Deny),
        rule("{wipe,drop}", None, Action::Deny),
    ];
    let rules = Rules::new(all.map(Result::unwrap), Action::Ask);
    for (tool, args, action, label) in [
        ("refund", json!({"n": 0}), Action::Ask, None),
        ("refund", json!({"n": 1}), Action::Allow, Some("* Allow")),
        ("refund", json!({"n": 11}), Action::Ask, Some("re* Ask")),
        ("refund", json!({"n": 101}), Action::Deny, Some("refund Deny")),
        ("read", json!({"n": 101}), Action::Ask, Some("re* Ask")),
        ("read", json!({}), Action::Deny, Some("* Allow")),
        ("drop", json!({"n": 1}), Action::Deny, Some("{wipe,drop} Deny")),
    ] {
        let restored = Rules::restore(&rules.for_tool(tool).snapshot()).unwrap();
        for rules in [&rules, &rules.for_tool(tool), &restored] {
            let ruling = with_facts(tool, &args.to_string(), "{}", |facts| rules.judge(facts));
            assert_eq!((ruling.action, ruling.rule.as_deref()), (action, label), "{tool} {args}");
        }
    }
}

#[test]
fn a_stored_snapshot_stays_readable() {
    let rule =
        json!({"label": "big", "tool": "*", "when": "true", "action": "ask", "reason": "Why."});
    let stored = json!({"default_action": "deny", "rules": [rule]});
    assert_eq!(Rules::restore(&stored).unwrap().snapshot(), stored);
}

#[test]
fn a_stored_pattern_that_re2_refuses_keeps_its_meaning() {
    let when = r"args.to.matches(r'(?x) ^ \u00e9 $')";
    assert!(rule("*", Some(when), Action::Deny).is_err());
    let rule = json!({"label": "old", "tool": "*", "when": when, "action": "deny", "reason": null});
    let rules = Rules::restore(&json!({"default_action": "allow", "rules": [rule]})).unwrap();
    let action = |args| with_facts("mail", args, "{}", |facts| rules.judge(facts)).action;
    assert_eq!([r#"{"to": "é"}"#, r#"{"to": "e"}"#].map(action), [Action::Deny, Action::Allow]);
}

/// Conditions without decimals or division, on which plain CEL must agree.
fn conditions() -> impl Strategy<Value = String> {
    let of = |choices: &'static [&'static str]| prop::sample::select(choices);
    let number =
        of(&["0", "2", "-3", "args.n", "args.gone", "size(args.s)", "args.l[1]", "args.l[9]"]);
    let number = number.prop_map(String::from).prop_recursive(2, 4, 2, move |number| {
        (number.clone(), of(&["+", "-", "*", "%"]), number)
            .prop_map(|(a, op, b)| format!("({a} {op} {b})"))
    });
    let test = prop_oneof![
        (number.clone(), of(&["<", "<=", "==", "!=", ">", ">="]), number.clone())
            .prop_map(|(a, op, b)| format!("{a} {op} {b}")),
        (of(&["all", "exists", "exists_one"]), number.clone())
            .prop_map(|(name, n)| format!("args.l.{name}(x, x > {n})")),
        number.prop_map(|n| format!("{n} in args.l.filter(x, x != 2).map(x, x - 1)")),
        of(&["has(args.n)", "has(args.gone)", "args.s.contains('é')", "args.s < 'b'"])
            .prop_map(String::from),
    ];
    test.prop_recursive(2, 6, 3, move |test| {
        prop_oneof![
            (test.clone(), of(&["&&", "||"]), test.clone())
                .prop_map(|(a, op, b)| format!("!({a} {op} {b})")),
            [test.clone(), test.clone(), test].prop_map(|[a, b, c]| format!("({a} ? {b} : {c})")),
        ]
    })
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn conditions_agree_with_the_cel_interpreter(when in conditions()) {
        let args = r#"{"n": 3, "s": "abc", "l": [1, 2, 3]}"#;
        let program = cel::Program::compile(&format!("[{args}].map(args, {when})[0]")).unwrap();
        let expected = program.execute(&cel::Context::default()).ok().map(|value| value == cel::Value::Bool(true));
        prop_assert_eq!(holds(&when, args).ok(), expected);
    }

    #[test]
    fn no_text_makes_a_pattern_panic(source in r"[\\pxQE0é\[\]{}()?:^<>,*-]{0,10}") {
        _ = pattern::Re2Pattern::written(&source, Syntax::Re2);
    }

    #[test]
    fn no_text_makes_compiling_panic(when in r#"[a-c0-9 .()\[\]{}'"\\!&|<=?:,é\n-]{0,12}"#) {
        if let Err(CompileError::Expression { error, .. }) = rule("*", Some(&when), Action::Ask) {
            prop_assert!(error.span.is_none_or(|span| when.get(span).is_some()));
        }
    }
}
