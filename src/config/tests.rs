//! sidecall.toml, from its text to a configuration or a report.

use std::time::Duration;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::template::ArgvTemplate;
use super::*;
use crate::diagnostic::{Diagnostic, Report, SourceFile};

fn parse(text: &str) -> Result<Config, Box<Report>> {
    Config::parse(SourceFile::new("/shop/sidecall.toml", text))
}

/// One line for each diagnostic: its line, the text that it marks, its message and its help.
fn summary(report: &Report) -> Vec<String> {
    let line = |problem: &Diagnostic| {
        let span = problem.span.clone().unwrap();
        let (line, _) = report.source.line_column(span.start);
        let help = problem.help.as_ref().map(|help| format!(" | {help}")).unwrap_or_default();
        format!("{line} <{}> {}{help}", &report.source.text[span], problem.message)
    };
    report.diagnostics.iter().map(line).collect()
}

#[track_caller]
fn check(text: &str, expected: &[&str]) {
    let report = parse(text).err().expect("the file must be refused");
    assert_eq!(summary(&report), expected);
}

#[test]
fn paths_are_relative_to_the_file_and_numbers_stay_exact() {
    let config = parse(
        r#"grace = 0.25
        python = [{ file = "./tools.py", workers = 4 }, { module = "shop.tools" }]
        worker = [{ argv = ["bin/w", "x/y"], cwd = "run", env = { A = "1" } }]
        [tool."a.b"]
        cache_ttl = 1_0.5
        max_calls_per_minute = 0x10
        fixed = { id = 123456789012345678901234567890, rate = +0.10, day = 2026-01-02 }"#,
    )
    .unwrap_or_else(|report| panic!("{:?}", summary(&report)));
    assert_eq!(config.grace, Duration::from_millis(250));
    assert_eq!(config.python[0].target, PythonTarget::File("/shop/tools.py".into()));
    assert_eq!(
        (config.python[0].pool.count, config.python[1].pool.count),
        (4.try_into().ok(), None)
    );
    let launch = &config.workers[0].launch;
    assert_eq!(
        (launch.argv.join(" "), launch.cwd.to_str()),
        ("/shop/bin/w x/y".into(), Some("/shop/run"))
    );
    assert_eq!(
        json!(config.tools["a.b"]).to_string(),
        r#"{"cacheTtl":10.5,"maxCallsPerMinute":16,"fixed":{"id":123456789012345678901234567890,"rate":0.10,"day":"2026-01-02"}}"#
    );
}

#[test]
fn every_unknown_key_is_shown_at_once() {
    check(
        "Grace = 1\n[tool.refund]\nconfrim = true\ncacheTtl = 1\n[[rule]]\nactoin = 'ask'\ndefault_action = 'deny'\n\
         [[command]]\nname = 'du'\nargv = ['du']\ntimeout = 1\n[[rules]]\n[[rule]]\naction = 'ask'\nwhen = 'arg.n > 1'",
        &[
            "1 <Grace> unknown key 'Grace' in the file | did you mean 'grace'?",
            "3 <confrim> unknown key 'confrim' in [tool.refund] | did you mean 'confirm'?",
            "4 <cacheTtl> unknown key 'cacheTtl' in [tool.refund] | did you mean 'cache_ttl'?",
            "6 <actoin> unknown key 'actoin' in [[rule]] | did you mean 'action'?",
            "7 <default_action> unknown key 'default_action' in [[rule]] | it belongs at the top of the file, before the first table",
            "11 <timeout> unknown key 'timeout' in [[command]] | it is an option of a tool: put it under [tool.du]",
            "12 <rules> unknown key 'rules' in the file | did you mean 'rule'?",
            "15 <arg> unknown variable 'arg' | did you mean 'args'?",
        ],
    );
}

#[test]
fn a_wrong_type_is_shown_with_its_fix() {
    check(
        "default_action = 'Deny'\n[python]\nfile = 'a.py'\n[[worker]]\nargv = 'node w.js'\nworkers = 0\nenv = { N = 1 }\n\
         [tool.a]\nsecret = 'key'\ntimeout = '30s'\nconfirm = 'yes'\nretries = '2'\n[[mcp]]\nname = 'x'",
        &[
            r#"1 <'Deny'> 'default_action' must be one of "allow", "ask", "deny" | did you mean 'deny'?"#,
            "2 <[python]> 'python' must be a list of tables | write [[python]], with double brackets",
            r#"5 <'node w.js'> 'argv' must be a list of strings | there is no shell to split it, so write ["node", "w.js"]"#,
            "6 <0> 'workers' must be a whole number, 1 or more",
            "7 <1> 'N' must be a string, or { from_env = \"NAME\" } | put it in quotes",
            r#"9 <'key'> 'secret' must be a list of strings | write ["key"]"#,
            "10 <'30s'> 'timeout' must be a number, 0 or more | durations are seconds, without a unit",
            "11 <'yes'> 'confirm' must be true or false | write true or false, without quotes",
            "12 <'2'> 'retries' must be a whole number, 0 or more | leave out the quotes",
            "13 <[[mcp]]> [[mcp]] needs 'argv' or 'url'",
        ],
    );
    check(
        "[tool]\nconfirm = true",
        &[
            "2 <true> 'confirm' must be a table | options go under the tool's name, as in [tool.refund]",
        ],
    );
    check(
        "[tool.math.add]\nconfirm = true",
        &[
            r#"1 <add> unknown key 'add' in [tool.math] | a name with a dot needs quotes: [tool."math.add"]"#,
        ],
    );
}

#[test]
fn broken_toml_names_its_cause() {
    check(
        "grace = 1\r\ngrace = 2\r\n",
        &["2 <grace> not valid TOML: 'grace' is given twice | keep one, or merge the two"],
    );
    check("grace = nan", &["1 <nan> this is not a finite number"]);
    for (text, help) in [
        ("a = “b”", "straight quotes"),
        ("a = \"C:\\Users\"", "backslash"),
        ("a\u{a0}= 1", "invisible"),
    ] {
        let lines = summary(&parse(text).err().unwrap());
        assert!(lines.len() == 1 && lines[0].contains(help), "{lines:?}");
    }
}

#[test]
fn what_makes_no_sense_is_refused() {
    check(
        "retention = 0\n[limits]\njson_depth = 129\nbatch = 0\n[[python]]\n[[command]]\nname = 'a'\nargv = ['{p}']\n\
         [[command]]\nname = 'a'\nargv = ['du', '{pth}']\nallow_dash = ['x']\ninput_schema.properties.path = {}",
        &[
            "1 <0> 'retention' must be more than 0",
            "3 <129> 'json_depth' must be 128 or less",
            "4 <0> 'batch' must be 1 or more",
            "5 <[[python]]> [[python]] needs either 'file' or 'module'",
            "8 <'{p}'> the program cannot be a placeholder: the model would choose what runs",
            "10 <'a'> another [[command]] is named 'a'",
            "11 <'{pth}'> '{pth}' is not among the properties of 'input_schema' | did you mean '{path}'?",
            "12 <'x'> 'allow_dash' names 'x', which is no placeholder in 'argv'",
        ],
    );
}

#[test]
fn examples_are_checked() {
    check(
        "[[rule]]\ntool = 're*'\nwhen = 'args.n > 1'\naction = 'ask'\nexamples = [\n{ args.n = 1.5, matches = true },\n\
         { args.n = 1, matches = true },\n{ args.n = 2, matches = false },\n{ matches = false },\n{ tool = 'other', matches = false }]",
        &[
            "7 <{ args.n = 1, matches = true }> the rule must match this example, but does not",
            "8 <{ args.n = 2, matches = false }> the rule matches this example, but must not",
            "9 <{ matches = false }> the rule fails on this example, and would deny it: args.n is missing",
        ],
    );
}

#[test]
fn a_guard_that_matches_no_tool_draws_a_warning() {
    let config = parse("[tool.refnud]\n[[rule]]\ntool = 'del_*'\naction = 'deny'").ok().unwrap();
    assert_eq!(
        summary(&config.unmatched_name_warnings(&["refund"]).unwrap()),
        [
            "1 <refnud> [tool.refnud] matches no tool, so its options do nothing | did you mean 'refund'?",
            "3 <'del_*'> the rule for 'del_*' matches no tool, so it guards nothing",
        ]
    );
    assert!(config.unmatched_name_warnings(&["refnud", "del_user"]).is_none());
}

/// The words after the program, or the paths of the issues.
fn fill(words: &[&str], arguments: Value) -> Result<Vec<String>, Vec<String>> {
    let argv: Vec<_> = ["program"].iter().chain(words).map(|word| word.to_string()).collect();
    let filled = ArgvTemplate::new(&argv, vec!["dash".into()], vec!["-v".into()])
        .fill(crate::json::Document::parse(&arguments.to_string()).root());
    filled
        .map(|argv| argv[1..].to_vec())
        .map_err(|issues| issues.into_iter().map(|issue| issue.path).collect())
}

#[test]
fn placeholders_are_filled_in_one_pass() {
    let words = [
        "{a}",
        "--n={n}",
        "--gone={gone}",
        "{list}",
        "{}",
        "{{a}}",
        "{print $1}",
        "{dash}",
        "--",
        "{option}",
    ];
    let arguments =
        json!({"a": "{n}", "n": -1.5, "list": ["x y", true], "dash": "-v", "option": "-rf"});
    assert_eq!(
        fill(&words, arguments).unwrap(),
        ["{n}", "--n=-1.5", "x y", "true", "{}", "{a}", "{print $1}", "-v", "--", "-rf"]
    );
}

#[test]
fn a_value_cannot_become_an_option() {
    for (words, arguments) in [
        (&["{a}"][..], json!({"a": "--output=x"})),
        (&["{a}"], json!({"a": -1})),
        (&["{a}"], json!({"a": ["fine", "-x", "-y"]})),
        (&["{b}{a}"], json!({"a": "-x", "b": ""})),
        (&["{a}-backup"], json!({"a": ""})),
        (&["{dash}", "{a}"], json!({"dash": "--", "a": "-x"})),
        (&["--", "{a}"], json!({"a": "nul\0"})),
    ] {
        assert_eq!(fill(words, arguments), Err(vec!["/a".into()]), "{words:?}");
    }
}

#[test]
fn a_word_that_is_left_out_gives_no_other_to_an_option() {
    for gone in [json!(null), json!([]), json!([null])] {
        for words in [
            &["-e", "{a}", "--", "{b}"][..],
            &["--output", "{a}", "{b}"],
            &["-m", "fix {a}{gone}", "--dry-run"],
            &["-o", "{a}", "{gone}", "{b}"],
            &["--", "grep", "-e", "{a}", "{b}"],
        ] {
            let issues = fill(words, json!({"a": gone, "b": "B"})).unwrap_err();
            assert!(issues == ["/a"] || issues == ["/gone"], "{words:?}");
        }
    }
    for words in [&["--oneline", "{a}", "--", "{b}"][..], &["--arg", "name", "{a}", "--", "{b}"]] {
        assert!(fill(words, json!({"b": "B"})).is_ok(), "{words:?}");
        assert!(fill(words, json!({"a": "A", "b": "-x"})).is_ok(), "{words:?}");
        assert_eq!(fill(words, json!({"b": "-x"})), Err(vec!["/b".into()]), "{words:?}");
    }
}

#[test]
fn a_word_that_no_option_needs_may_be_left_out() {
    for words in [
        &["-l", "{a}"][..],
        &["-l", "{a}", "{gone}"],
        &["-v", "{a}", "--", "{b}"],
        &["-r", "--include={a}", "--", "{b}"],
        &["-n5", "{a}", "--", "{b}"],
        &["--color=never", "{a}", "--", "{b}"],
        &["log", "{a}", "--", "{b}"],
        &["-l", "--", "{a}", "{b}"],
    ] {
        assert!(fill(words, json!({"b": "-x"})).is_ok(), "{words:?}");
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn a_value_is_one_word_and_stays_as_it_is(value in r"[^\x00]{0,8}|[{}ab-]{0,6}") {
        prop_assert_eq!(fill(&["--", "{a}"], json!({"a": value, "b": "B"})), Ok(vec!["--".into(), value]));
    }

    #[test]
    fn any_text_gives_a_configuration_or_a_report_that_renders(
        text in r#"(\[\[?(rule|tool|tool\.a|limits|mcp)\]\]?\n|(when|action|argv|grace|é) ?= ?|[\["'{}\]0-9.,é\r\n ]){0,10}"#,
    ) {
        if let Err(report) = parse(&text) {
            prop_assert!(report.render().contains("error"));
        }
    }
}

#[test]
fn every_key_is_in_the_manual() {
    let manual = [
        include_str!("../../docs/configuration.md"),
        include_str!("../../docs/rules.md"),
        include_str!("../../docs/budgets.md"),
        include_str!("../../docs/ui.md"),
    ]
    .concat();
    let schema = schemars::schema_for!(ConfigFile).to_value();
    let tables = schema["$defs"].as_object().unwrap().values().chain([&schema]);
    for key in
        tables.filter_map(|table| table["properties"].as_object()).flat_map(|keys| keys.keys())
    {
        let forms = [format!("`{key}`"), format!("[{key}]"), format!("[{key}.")];
        assert!(forms.iter().any(|form| manual.contains(form)), "{key}");
    }
}
