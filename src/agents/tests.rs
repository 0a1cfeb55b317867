use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::protocol::Seconds;
use crate::testing::{corpus, seeded};

const MAX_BYTES: usize = 64 * 1024;
const CLEAN: &str = "\
topic: Lisbon
roles:
  forecaster:
    role: Weather Forecaster
    goal: Tell travellers what to pack
    backstory: Brief.
    tools: [get_weather, get_tides]
    tasks:
      outlook:
        description: Give the outlook for {topic}
        expected_output: One paragraph.
";

fn tools() -> Vec<String> {
    vec!["get_weather".to_owned(), "get_tides".to_owned()]
}

fn load_with(text: &str, params: LoadParams) -> Result<Plan, Error> {
    load(LoadParams { text: Some(text.to_owned()), ..params }, &tools(), MAX_BYTES)
}

fn plan_of(text: &str) -> Plan {
    load_with(text, LoadParams::default()).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

fn report(text: &str) -> Report {
    let tools = tools();
    let options = PlanOptions {
        topic: None,
        tool_timeout: None,
        tools: Some(&tools),
        allow_code: false,
        max_bytes: MAX_BYTES,
    };
    check(SourceFile::new("agents.yaml", text), &options)
}

fn edited(from: &str, to: &str) -> String {
    assert!(CLEAN.contains(from), "{from}");
    CLEAN.replacen(from, to, 1)
}

#[test]
fn plans_the_plain_file() {
    let expected = json!({
        "framework": "autogen",
        "topic": "Lisbon",
        "agents": [{
            "key": "forecaster",
            "name": "forecaster",
            "role": "Weather Forecaster",
            "systemMessage":
                "Your role: Weather Forecaster\n\nYour goal: Tell travellers what to pack\n\nBrief.",
            "tools": ["get_weather", "get_tides"],
            "declaredTools": ["get_weather", "get_tides"],
        }],
        "tasks": [{
            "name": "outlook",
            "agent": "forecaster",
            "description": "Give the outlook for Lisbon",
            "expectedOutput": "One paragraph.",
            "promptParts": ["Give the outlook for Lisbon\n\nExpected output: One paragraph."],
        }],
        "warnings": [],
    });
    assert_eq!(json!(plan_of(CLEAN)), expected);
}

#[test]
fn other_spellings_give_the_same_plan() {
    let list = "[get_weather, get_tides]";
    for text in [
        format!("\u{feff}{CLEAN}"),
        format!("---\n{CLEAN}---\n"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', " \t\n\n"),
        edited("role: ", "role:\t"),
        edited("roles:", "agents:"),
        edited("roles:", "Roles:"),
        edited("topic:", "input:"),
        edited("topic: Lisbon", "variables: {topic: Lisbon}"),
        edited("backstory:", "instructions:"),
        edited("expected_output:", "Expected-Output:"),
        edited("expected_output:", "expectedOutput:"),
        edited("  forecaster:", "  - name: forecaster"),
        edited("{topic}", "{{ topic }}"),
        edited("{topic}", "{{input}}"),
        edited(list, "get_weather, get_tides"),
        edited(list, "\n      - get_weather\n      - ''\n      -\n      - get_tides"),
        edited(list, "[get_weather, get_tides, get_weather]"),
        edited("Brief.", "|\n      Brief."),
        format!(
            "a: &a {{backstory: Brief., Role: lost}}\nb: &b {{backstory: lost}}\n{}",
            edited("backstory: Brief.", "<<: [*a, *b]")
        ),
    ] {
        assert_eq!(Plan { warnings: Vec::new(), ..plan_of(&text) }, plan_of(CLEAN), "{text}");
    }
}

#[test]
fn scalars_stay_as_written() {
    for topic in ["2026", "no", "007", "1.50", "1e3", "2026-01-02", "12:30", "True"] {
        assert_eq!(plan_of(&edited("Lisbon", topic)).topic.as_deref(), Some(topic));
    }
}

/// Each edit must draw one diagnostic: its severity, the text under it, and its words.
#[test]
fn a_problem_is_named_at_its_place() {
    let add = |line: &str| edited("    tasks:", &format!("    {line}\n    tasks:"));
    for (text, expected) in [
        (add("memory: true"), "Warning [memory] sidecall does not act on 'memory'"),
        (add("toolsets: []"), "Warning [toolsets] sidecall does not act on 'toolsets'"),
        (add("model: x"), "Warning [model] sidecall does not act on 'model'; an agent's 'llm'"),
        (add("llm: {model: x, top_p: 1}"), "Warning [top_p] sidecall does not act on"),
        (add("instructions: x"), "Warning [instructions] 'instructions' is not used"),
        (add("goal: again"), "Error [goal] the key 'goal' is repeated"),
        (add("Goal: again"), "Error [Goal] the key 'Goal' is repeated"),
        (add("tool_timeout: 30s"), "Error [30s] 'tool_timeout' must be a number of seconds"),
        (add("tool_timeout: -1"), "Error [-1] 'tool_timeout' must be a number of seconds"),
        (add("<<: x"), "Error [x] what '<<' merges must be a map"),
        (edited("goal", "gaol"), "Warning [gaol] sidecall does not act on 'gaol'; did you mean"),
        (edited("goal", "GOAL"), "Warning [GOAL] 'GOAL' is read as 'goal'"),
        (edited("get_tides]", "'get_tide'] # é🦀"), "Warning [get_tide] unknown tool 'get_tide'"),
        (edited("[get_weather, get_tides]", "get_tides, tides"), "Warning [tides] unknown tool"),
        (edited("    goal", "\tgoal"), "Error [\t] YAML does not allow tabs in indentation"),
        (edited("  forecaster", "\tforecaster"), "Error [\t] YAML does not allow tabs"),
        (edited("  forecaster", "\u{a0} forecaster"), "Error [\u{a0}] U+00A0 looks like a space"),
        (edited("topic: ", "topic:\u{a0}"), "Error [\u{a0}] U+00A0 looks like a space"),
        (edited("goal: ", "goal:\u{a0}"), "Error [\u{a0}] U+00A0 looks like a space"),
        (format!("```yaml\n{CLEAN}```"), "Error [`] this is Markdown's code fence"),
        (edited("Brief.", "Note: brief"), "Error [:] invalid YAML: mapping values are not"),
        (edited("Brief.", "{topic}"), "Error [{topic}] 'backstory' must be text, not a map; if"),
        (edited("Brief.", "The #1 forecaster"), "Warning [#] '#' starts a comment"),
        (edited("Brief.", "!include x.md"), "Warning [!include x.md] sidecall does not act"),
        (edited("Brief.", "&a [*a]"), "Error [*a] an alias cannot stand inside its own anchor"),
        (edited("Brief.", "a {{previous_output}}"), "Warning [{{previous_output}}] {{previous"),
        (edited("{topic}", "é {{topik}}"), "Warning [{{topik}}] '{{topik}}' stays text: there"),
        (edited("{topic}", "{input}"), "Warning [{input}] '{input}' stays text: it has single"),
        (edited("topic: Lisbon", ""), "Warning [{topic}] '{topic}' stays text: there is no topic"),
        (edited("Give the outlook for {topic}", ""), "Error [outlook] the task has no 'descr"),
        (format!("{CLEAN}framework: CrewAI"), "Warning [CrewAI] the file is for 'CrewAI'"),
        (format!("{CLEAN}input: x"), "Warning [topic] 'topic' is not used"),
        (format!("{CLEAN}agents: [x]"), "Warning [agents] 'agents' is not used"),
        (format!("{CLEAN}steps: [{{agent: x, action: y}}]"), "Error [x] no agent has the key"),
        (format!("{CLEAN}steps: [{{name: x}}]"), "Warning [name] a step with no 'action' is"),
        (format!("{CLEAN}---\na: b"), "Error [] a second YAML document starts here"),
        ("roles: {a: , b: }\ntasks: {t: x}".into(), "Error [t] no 'agent' says who does this"),
        ("roles: [{name: a, tasks: [x]}, {name: a}]".into(), "Error [a] two agents are called"),
        ("roles: {a: }".into(), "Warning [roles] the file has no tasks"),
        ("# nothing".into(), "Error [] the file has no agents"),
        ("hello".into(), "Error [hello] the file must be a map, not 'hello'"),
    ] {
        let describe = |found: &Diagnostic| {
            let marked = &text[found.span.clone().unwrap()];
            format!("{:?} [{marked}] {}", found.severity, found.sentence())
        };
        let found: Vec<_> = report(&text).diagnostics.iter().map(describe).collect();
        assert!(found.len() == 1 && found[0].starts_with(expected), "{found:#?}\n{expected}");
    }
}

#[test]
fn each_fix_gives_the_clean_file() {
    for text in [edited("goal", "gaol"), edited("tools", "Tools"), edited("tides", "tidse")] {
        let mut text = format!("# é🦀\n{text}");
        let found = report(&text).diagnostics.remove(0);
        text.replace_range(found.span.unwrap(), &found.replacement.unwrap());
        assert_eq!(text, format!("# é🦀\n{CLEAN}"));
    }
}

#[test]
fn what_is_filled_in_stays_text() {
    let text = "
variables: {a: '{{b}} {topic}', b: x, list: [1, {k: v}]}
roles:
  r:
    tasks:
      t:
        description: '{topic}|{{a}}|{{previous_output}}|{\"k\": {{list}}}|{other} {{ {'
        expected_output: 'like {{previous_output}}'
";
    let topic = Some("{{previous_output}} {{a}}".to_owned());
    let plan = load_with(text, LoadParams { topic, ..LoadParams::default() }).unwrap();
    let parts = [
        "{{previous_output}} {{a}}|{{b}} {topic}|",
        "|{\"k\": [\"1\",{\"k\":\"v\"}]}|{other} {{ {\n\nExpected output: like ",
        "",
    ];
    assert_eq!(plan.tasks[0].prompt_parts, parts);
    assert_eq!(plan.warnings, []);
}

#[test]
fn tasks_run_in_order_with_their_agents() {
    let plan = plan_of(
        "
steps:
  - {agent: Copy Editor, action: fourth}
  - {agent: WRITER, action: fifth, name: polish}
tasks:
  shared: {agent: writer, description: third}
agents:
  - {name: writer, tasks: [first]}
  - {role: Copy Editor, tasks: {own: second}}
",
    );
    let tasks = plan.tasks.iter().map(|t| format!("{} {} {}", t.name, t.agent, t.description));
    let expected = [
        "task_0 writer first",
        "own agent_1 second",
        "shared writer third",
        "step_3 agent_1 fourth",
        "polish writer fifth",
    ];
    assert_eq!(tasks.collect::<Vec<_>>(), expected);
}

#[test]
fn names_are_identifiers_and_differ() {
    let long = "x".repeat(70);
    let text = format!("roles: {{a b: , a-b: , a_b_2: , 研究: , 1st: , user: , if: , {long}: }}");
    let names: Vec<_> = plan_of(&text).agents.into_iter().map(|agent| agent.name).collect();
    let expected =
        ["a_b", "a_b_2", "a_b_2_2", "agent", "agent_1st", "agent_user", "agent_if", &long[..56]];
    assert_eq!(names, expected);
}

#[test]
fn the_model_and_the_timeout_come_from_the_role_unless_the_caller_says() {
    let text = "roles: {a: {llm: openai/m, tool_timeout: 0.5}, b: {llm: {model: x/openai/m}}}";
    let [a, b] = &plan_of(text).agents[..] else { panic!() };
    assert_eq!((a.model.as_deref(), a.tool_timeout), (Some("m"), Seconds::new(0.5)));
    assert_eq!((b.model.as_deref(), b.tool_timeout), (Some("x/openai/m"), None));

    let params = LoadParams { tool_timeout: Seconds::new(9.0), ..LoadParams::default() };
    let agents = load_with(text, params).unwrap().agents;
    assert!(agents.iter().all(|agent| agent.tool_timeout == Seconds::new(9.0)));
}

#[test]
fn a_file_may_reach_each_limit_and_not_pass_it() {
    let padded = |size: usize| format!("{CLEAN}{}", "#".repeat(size - CLEAN.len()));
    let nested = |depth| format!("{CLEAN}x: {}{}", "[".repeat(depth), "]".repeat(depth));
    let kilobyte = "x".repeat(1024);
    let aliased = |times| format!("{CLEAN}a: &a {kilobyte}\nb: [{}]", "*a,".repeat(times));
    let filled = |times| edited("{topic}", &"{topic}".repeat(times)).replace("Lisbon", &kilobyte);
    let chain = |levels: usize, link: &str| {
        let level = |i| format!("a{}: &a{0} [{}]\n", i + 1, link.replace('#', &format!("*a{i}")));
        format!("{CLEAN}a0: &a0 []\n{}", (0..levels).map(level).collect::<String>())
    };
    for (within, past, code, words) in [
        (padded(MAX_BYTES), padded(MAX_BYTES + 1), 1009, "agents_file_bytes"),
        (aliased(62), aliased(63), 1009, "aliases expanded"),
        (filled(63), filled(64), 1009, "placeholders filled"),
        (nested(63), nested(64), 1011, "64 levels"),
        (nested(63), nested(300), 1011, "64 levels"),
        (chain(62, "#"), chain(63, "#"), 1011, "64 levels"),
        (chain(5, &"#,".repeat(10)), chain(30, &"#,".repeat(10)), 1011, "more values"),
    ] {
        plan_of(&within);
        let error = load_with(&past, LoadParams::default()).unwrap_err();
        assert!(error.code == code && error.message.contains(words), "{words}: {error:?}");
    }
}

#[test]
fn a_flood_of_warnings_hides_no_error() {
    let keys: String = (0..2000).map(|i| format!("k{i}: 1\n")).collect();
    let report = report(&format!("{keys}roles: {{a: {{tool_timeout: x}}}}"));
    assert_eq!((report.diagnostics.len(), report.errors().count()), (1002, 1));
}

#[test]
fn the_manual_has_every_key() {
    let manual = include_str!("../../docs/agents-yaml.md");
    let table = manual.split("\n\n").find(|part| part.starts_with("| in | key |")).unwrap();
    let sections = [Section::File, Section::Agent, Section::Llm, Section::Task, Section::Step];
    for key in sections.into_iter().flat_map(Section::keys) {
        assert!(table.contains(&format!("`{}`", key.name)), "{}", key.name);
        assert!(!key.doc.is_empty(), "{}", key.name);
    }
}

#[test]
fn real_files_load_and_fit_the_published_schema() {
    fn as_json(node: &yaml::YamlNode) -> Value {
        match &node.value {
            yaml::YamlValue::Null => Value::Null,
            yaml::YamlValue::Text(text) => text.parse().unwrap_or_else(|_| json!(text)),
            yaml::YamlValue::List(items) => items.iter().map(|item| as_json(item)).collect(),
            yaml::YamlValue::Map(entries) => {
                let key = |key| fields::SpannedText::of(key).unwrap().value;
                entries.iter().map(|(name, value)| (key(name), as_json(value))).collect()
            }
        }
    }
    let schema = jsonschema::validator_for(schemars::schema_for!(AgentsFile).as_value()).unwrap();
    let fits = |text: &str| {
        schema.is_valid(&as_json(&yaml::parse(&mut Problems::new(text, MAX_BYTES)).unwrap()))
    };
    assert!(fits(CLEAN) && fits(&edited("Lisbon", "2026")));
    assert!(!fits(&edited("Brief.", "[a]")));

    let Some(folder) = corpus("agents") else { return };
    let expected = std::fs::read_to_string(folder.join("expected.json")).unwrap();
    let expected: serde_json::Map<String, Value> = serde_json::from_str(&expected).unwrap();
    assert_eq!(expected.len(), 61);
    for (name, agents) in expected {
        let text = read(&folder.join(&name), MAX_BYTES).unwrap().text;
        let (plan, agents) = (plan_of(&text), agents.as_array().unwrap());
        assert_eq!(plan.agents.len(), agents.len(), "{name}");
        for (agent, expected) in plan.agents.iter().zip(agents) {
            assert!(expected["role"].is_null() || expected["role"] == agent.role, "{name}");
            assert_eq!(json!(agent.declared_tools), expected["tools"], "{name}");
        }
        assert!(fits(&text), "{name}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_edit_gives_spans_inside_the_file(
        edits in prop::collection::vec((0..CLEAN.len(), "[-:{}\\[\\]&*#|>'\"!,? \t\r\né🦀a]{1,3}"), 1..4),
    ) {
        let mut text = CLEAN.to_owned();
        for (at, insert) in edits {
            text.insert_str(text.floor_char_boundary(at), &insert);
        }
        let report = report(&text);
        for found in &report.diagnostics {
            prop_assert!(text.get(found.span.clone().unwrap()).is_some(), "{found:?}");
        }
        prop_assert_eq!(report.render().is_empty(), report.diagnostics.is_empty());
    }
}
