//! Reads the agents: who each one is, and which model and tools it gets.

use std::collections::HashSet;
use std::ops::Range;

use indexmap::IndexSet;

use super::fields::{SectionFields, SpannedText, YamlMember, wrong_kind};
use super::format::Section;
use super::names::UniqueNames;
use super::options::PlanOptions;
use super::placeholders::Placeholders;
use super::problems::{Problems, quoted};
use super::yaml::YamlValue;
use crate::diagnostic::Diagnostic;
use crate::protocol::{PlannedAgent, Seconds};

pub struct ParsedRole<'a> {
    pub agent: PlannedAgent,
    /// The agent's `name` as written, by which a task may refer to it.
    pub given_name: Option<&'a str>,
    /// The tasks under the agent, not yet read.
    pub tasks: Vec<YamlMember<'a>>,
}

/// The file's agents, in order. `None` if it has none.
pub fn read<'a>(
    file: &SectionFields<'a>,
    options: &PlanOptions,
    placeholders: &Placeholders,
    problems: &mut Problems,
) -> Option<Vec<ParsedRole<'a>>> {
    let (members, prefix) = members(file, problems)?;
    let existing = options.tools.map(|tools| tools.iter().map(String::as_str).collect());
    let (mut roles, mut keys, mut names) = (Vec::new(), HashSet::new(), UniqueNames::default());
    for (index, member) in members.iter().enumerate() {
        let Some(fields) = SectionFields::read(member.node, Section::Agent, problems) else {
            continue;
        };
        let name = fields.text("name", problems);
        let key = member.key.as_ref().or(name.as_ref());
        let key_span = key.map_or_else(|| member.span(), |key| key.span.clone());
        let key = key.map_or_else(|| format!("{prefix}_{index}"), |key| key.value.to_owned());
        if !keys.insert(key.clone()) {
            let problem = Diagnostic::error(format!("two agents are called {}", quoted(&key)));
            problems.add(problem.at(key_span).help("give each a name of its own"));
        }
        let given_name = name.map(|name| name.value);
        let display_name = given_name.unwrap_or(&key);
        let fill = |text: Option<SpannedText>, problems: &mut Problems| {
            text.map(|text| placeholders.fill(&text, problems))
        };
        let role = fill(fields.text("role", problems), problems).unwrap_or(display_name.to_owned());
        let goal = fill(fields.text("goal", problems), problems);
        let backstory = fill(fields.text_or("backstory", "instructions", problems), problems);
        let (declared_tools, tools) = tools(&fields, existing.as_ref(), problems);
        let tool_timeout = options.tool_timeout.or(tool_timeout(&fields, problems));
        let agent = PlannedAgent {
            name: names.unique(display_name),
            system_message: system_message(&role, goal, backstory),
            model: model(&fields, problems),
            tool_timeout: tool_timeout.filter(|seconds| !seconds.0.is_zero()),
            runs_code: runs_code(&fields, options, problems).then_some(true),
            key,
            role,
            tools,
            declared_tools,
        };
        roles.push(ParsedRole { agent, given_name, tasks: fields.members("tasks", problems) });
    }
    Some(roles)
}

/// The agents as they are written, and the prefix of the key that an agent without a name is given.
fn members<'a>(
    file: &SectionFields<'a>,
    problems: &mut Problems,
) -> Option<(Vec<YamlMember<'a>>, &'static str)> {
    let roles = file.members("roles", problems);
    if !roles.is_empty() {
        file.warn_if_unused("agents", "roles", problems);
        return Some((roles, "role"));
    }
    let agents = file.members("agents", problems);
    if agents.is_empty() {
        let problem = Diagnostic::error("the file has no agents").at(agents_key_span(file));
        problems.add(problem.help("put them, indented, under 'roles' or 'agents'"));
        return None;
    }
    Some((agents, "agent"))
}

/// Where to point for a problem with the agents as a whole.
pub fn agents_key_span(file: &SectionFields) -> Range<usize> {
    file.key_span("roles").or(file.key_span("agents")).unwrap_or(0..0)
}

fn system_message(role: &str, goal: Option<String>, backstory: Option<String>) -> String {
    let mut paragraphs = vec![format!("Your role: {role}")];
    paragraphs.extend(goal.map(|goal| format!("Your goal: {goal}")));
    paragraphs.extend(backstory);
    paragraphs.join("\n\n")
}

fn model(agent: &SectionFields, problems: &mut Problems) -> Option<String> {
    let llm = agent.get("llm")?;
    let name = match llm.value {
        YamlValue::Map(_) => {
            SectionFields::read(llm, Section::Llm, problems)?.text("model", problems)
        }
        _ => agent.text("llm", problems),
    };
    let name = name?.value;
    let name = name.strip_prefix("openai/").unwrap_or(name);
    (!name.is_empty()).then(|| name.to_owned())
}

fn tool_timeout(agent: &SectionFields, problems: &mut Problems) -> Option<Seconds> {
    let node = agent.get("tool_timeout")?;
    let number = SpannedText::of(node).and_then(|text| text.value.parse::<f64>().ok());
    let seconds = number.filter(|number| number.is_finite()).and_then(Seconds::new);
    if seconds.is_none() {
        problems.add(wrong_kind(node, "'tool_timeout'", "a number of seconds, such as 30 or 0.5"));
    }
    seconds
}

fn runs_code(agent: &SectionFields, options: &PlanOptions, problems: &mut Problems) -> bool {
    let Some(node) = agent.get("allow_code_execution") else { return false };
    // These are the spellings that PyYAML, and so PraisonAI, reads as true and false.
    let problem = match SpannedText::of(node).map(|text| text.value.to_lowercase()).as_deref() {
        Some("true" | "yes" | "on") if options.allow_code => return true,
        Some("false" | "no" | "off") => return false,
        Some("true" | "yes" | "on") => {
            Diagnostic::warning("'allow_code_execution' is off, as the caller has not allowed it")
                .help("pass --allow-code, or allow_code=True")
        }
        _ => Diagnostic::warning("'allow_code_execution' is off, as it is neither true nor false"),
    };
    problems.add(problem.at(node.span.clone()));
    false
}

/// The tools that the agent names, and those of them that exist.
fn tools(
    agent: &SectionFields,
    existing: Option<&IndexSet<&str>>,
    problems: &mut Problems,
) -> (Vec<String>, Vec<String>) {
    let nodes = match agent.get("tools").map(|node| (node, &node.value)) {
        Some((_, YamlValue::List(items))) => items.iter().map(|item| &**item).collect(),
        Some((node, YamlValue::Map(_))) => {
            problems.add(wrong_kind(node, "'tools'", "a list of names"));
            Vec::new()
        }
        Some((node, _)) => vec![node],
        None => Vec::new(),
    };
    let exists = |name: &str| existing.is_none_or(|existing| existing.contains(name));
    let mut declared = IndexSet::new();
    for node in nodes {
        let Some(text) = SpannedText::expect(node, "a tool's name", problems) else { continue };
        let mut searched_to = 0;
        for name in text.value.split([',', ';', '\n']).map(str::trim).filter(|n| !n.is_empty()) {
            let span = text.find(name, searched_to, problems.source);
            searched_to = span.as_ref().map_or(text.span.end, |span| span.end);
            if !exists(name) && problems.takes_warnings() {
                let meant = problems.closest(name, existing.into_iter().flatten().copied());
                let message = format!("unknown tool {} is left out", quoted(name));
                let problem = Diagnostic::warning(message).suggest(meant);
                problems.add(text.place(problem, span));
            }
            declared.insert(name.to_owned());
        }
    }
    let known = declared.iter().filter(|name| exists(name)).cloned().collect();
    (declared.into_iter().collect(), known)
}
