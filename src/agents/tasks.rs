//! Reads tasks and steps, and gives each to its agent.

use std::collections::HashMap;

use super::fields::{SectionFields, SpannedText, YamlMember};
use super::format::Section;
use super::placeholders::{PREVIOUS_OUTPUT, Placeholders};
use super::problems::Problems;
use super::roles::{ParsedRole, agents_key_span};
use crate::diagnostic::Diagnostic;
use crate::protocol::PlannedTask;

/// The agents' own tasks, then the file's `tasks`, then its `steps`.
pub fn read(
    file: &SectionFields,
    roles: &[ParsedRole],
    placeholders: &Placeholders,
    problems: &mut Problems,
) -> Vec<PlannedTask> {
    let shared_tasks = file.members("tasks", problems);
    let steps = file.members("steps", problems);
    let only_role = match roles {
        [only] => Some(only),
        _ => None,
    };
    // Each task or step, with the agent that does it unless it names another.
    let mut written = Vec::new();
    for role in roles {
        written.extend(role.tasks.iter().map(|task| (task, Section::Task, Some(role))));
    }
    written.extend(shared_tasks.iter().map(|task| (task, Section::Task, only_role)));
    written.extend(steps.iter().map(|step| (step, Section::Step, only_role)));
    if written.is_empty() {
        let problem = Diagnostic::warning("the file has no tasks, so there is nothing to run");
        problems.add(problem.at(agents_key_span(file)).help("add 'tasks' to an agent"));
    }

    let index = RoleIndex::new(roles);
    let mut planned = Vec::new();
    for (member, section, default_role) in written {
        let Some(task) = WrittenTask::read(member, section, problems) else { continue };
        let Some(role) = index.assignee(&task, member, default_role, problems) else { continue };
        let prefix = if section == Section::Step { "step" } else { "task" };
        let name = match task.name.as_ref().or(member.key.as_ref()) {
            Some(name) => name.value.to_owned(),
            None => format!("{prefix}_{}", planned.len()),
        };
        // The key is copied into each task, so it counts towards the plan's size.
        if placeholders.spend(role.agent.key.len(), &member.span(), problems) {
            planned.push(task.plan(name, role, placeholders, problems));
        }
    }
    planned
}

/// A task or a step, as written.
struct WrittenTask<'a> {
    text: SpannedText<'a>,
    expected_output: Option<SpannedText<'a>>,
    agent: Option<SpannedText<'a>>,
    name: Option<SpannedText<'a>>,
}

impl<'a> WrittenTask<'a> {
    fn read(member: &YamlMember<'a>, section: Section, problems: &mut Problems) -> Option<Self> {
        if section == Section::Task
            && let Some(text) = SpannedText::of(member.node)
        {
            return Some(Self { text, expected_output: None, agent: None, name: None });
        }
        let fields = SectionFields::read(member.node, section, problems)?;
        let (key, missing) = match section {
            Section::Step => ("action", Diagnostic::warning("a step with no 'action' is skipped")),
            _ => ("description", Diagnostic::error("the task has no 'description'")),
        };
        let Some(text) = fields.text(key, problems) else {
            // A list or a map under the key has been reported already.
            if fields.get(key).is_none_or(|node| node.is_scalar()) {
                problems.add(missing.at(member.span()));
            }
            return None;
        };
        Some(Self {
            text,
            expected_output: fields.text("expected_output", problems),
            agent: fields.text("agent", problems),
            name: fields.text("name", problems),
        })
    }

    fn plan(
        self,
        name: String,
        role: &ParsedRole,
        placeholders: &Placeholders,
        problems: &mut Problems,
    ) -> PlannedTask {
        let mut prompt_parts = placeholders.fill_parts(&self.text, problems);
        let description = prompt_parts.join(PREVIOUS_OUTPUT);
        let expected = self.expected_output.map(|text| placeholders.fill_parts(&text, problems));
        if let Some([first, rest @ ..]) = expected.as_deref() {
            let last = prompt_parts.pop().unwrap_or_default();
            prompt_parts.push(format!("{last}\n\nExpected output: {first}"));
            prompt_parts.extend_from_slice(rest);
        }
        let expected_output = expected.map(|parts| parts.join(PREVIOUS_OUTPUT));
        let agent = role.agent.key.clone();
        PlannedTask { name, agent, description, expected_output, prompt_parts }
    }
}

/// Finds an agent by any word that a task's `agent` may call it.
struct RoleIndex<'r, 'a> {
    roles: &'r [ParsedRole<'a>],
    by_key: HashMap<&'r str, &'r ParsedRole<'a>>,
    /// By key, name and role, in lower case. `None` where two agents share the word.
    by_other_word: HashMap<String, Option<&'r ParsedRole<'a>>>,
}

impl<'r, 'a> RoleIndex<'r, 'a> {
    fn new(roles: &'r [ParsedRole<'a>]) -> Self {
        let mut by_other_word = HashMap::new();
        for role in roles {
            let words = [role.agent.key.as_str(), &role.agent.role].into_iter();
            for word in words.chain(role.given_name) {
                let found = by_other_word.entry(word.to_lowercase()).or_insert(Some(role));
                if found.is_some_and(|other| !std::ptr::eq(other, role)) {
                    *found = None;
                }
            }
        }
        let by_key = roles.iter().map(|role| (role.agent.key.as_str(), role)).collect();
        Self { roles, by_key, by_other_word }
    }

    fn assignee(
        &self,
        task: &WrittenTask,
        member: &YamlMember,
        default_role: Option<&'r ParsedRole<'a>>,
        problems: &mut Problems,
    ) -> Option<&'r ParsedRole<'a>> {
        let Some(wanted) = &task.agent else {
            if default_role.is_none() {
                let problem = Diagnostic::error("no 'agent' says who does this").at(member.span());
                problems.add(problem.help("add 'agent', with the key of one of the agents"));
            }
            return default_role;
        };
        let by_other_word = || *self.by_other_word.get(&wanted.value.to_lowercase())?;
        let found = self.by_key.get(wanted.value).copied().or_else(by_other_word);
        if found.is_none() {
            let keys = self.roles.iter().map(|role| role.agent.key.as_str());
            let meant = problems.closest(wanted.value, keys);
            let problem = Diagnostic::error(format!("no agent has the key {}", wanted.quoted()));
            problems.add(problem.at(wanted.span.clone()).suggest(meant));
        }
        found
    }
}
