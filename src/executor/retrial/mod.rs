//! Trying today's rules on the calls in a ledger. No tool runs, though its owner may be asked to
//! convert arguments.

mod runs;

use std::sync::Arc;

use serde::Serialize;

use self::runs::PastRuns;
use super::invocation::{Invocation, Origin};
use super::screen::{self, Numbers};
use super::settle::{self, Audience};
use super::validate;
use crate::json::{self, Document, Kind, Node};
use crate::protocol::{CallParams, Context, Json, LedgerEntry, LedgerRuling};
use crate::report::spelling;
use crate::rules::{Action, Facts, Rules, Run};
use crate::store::{Event, Story, cut, outcome};
use crate::tools::{Guard, MASK, Registry, Tool};

/// Give it every entry of a ledger, oldest first, or those that count unless it [`reads_runs`].
///
/// [`reads_runs`]: Self::reads_runs
pub struct Retrial {
    registry: Arc<Registry>,
    runs: PastRuns,
}

pub struct Verdicts {
    pub then: LedgerRuling,
    pub today: LedgerRuling,
}

/// Why a call is not judged.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Obstacle {
    Cut,
    Masked,
    ToolNotLoaded,
    ArgumentsRefused,
    RunForgotten,
    NeverRuled,
}

impl Obstacle {
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Cut => "the verdict hangs on a value that the ledger has cut",
            Self::Masked => "the verdict hangs on a secret, which the ledger has masked",
            Self::ToolNotLoaded => {
                "a rule needs the defaults, types or hints of a tool that is not loaded"
            }
            Self::ArgumentsRefused => "today's tool does not take the arguments",
            Self::RunForgotten => "a rule reads `run`, and there are too many runs to remember",
            Self::NeverRuled => "no verdict was recorded, as for arguments that were refused",
        }
    }
}

/// What the rules said of a call then.
struct Trial<'a> {
    /// On the call as it came, and then on a hook's rewrite of it.
    ruling: LedgerRuling,
    rewritten: Option<&'a Json>,
}

impl Retrial {
    pub fn new(registry: Arc<Registry>) -> Self {
        Self { registry, runs: PastRuns::default() }
    }

    /// Whether a verdict can hang on earlier entries.
    pub fn reads_runs(&self) -> bool {
        self.registry.config().rules.reads_run()
    }

    /// Call it for each entry, after it has been judged or passed over.
    pub fn remember(&mut self, story: &Story) {
        if self.reads_runs() {
            self.runs.add(story);
        }
    }

    pub async fn judge(&self, story: &Story) -> Result<Verdicts, Obstacle> {
        let (entry, trial) = (&story.entry, trial_in(story).ok_or(Obstacle::NeverRuled)?);
        let was_converted = entry.sent_arguments.is_some() || entry.approval.is_some();
        let numbers = if was_converted { Numbers::Exact } else { Numbers::MaybeRounded };
        let mut today = self.rule_on(entry, &entry.arguments, numbers).await?;
        if let Some(rewritten) = trial.rewritten.filter(|_| today.action != spelling(&Action::Deny))
        {
            today = self.rule_on(entry, rewritten, Numbers::Exact).await?;
        }
        Ok(Verdicts { then: trial.ruling, today })
    }

    async fn rule_on(
        &self,
        entry: &LedgerEntry,
        arguments: &Json,
        numbers: Numbers,
    ) -> Result<LedgerRuling, Obstacle> {
        let tool = self.registry.listed_as(&entry.tool);
        let rules = match &tool {
            Some(tool) => tool.guard.rules.clone(),
            None => self.registry.config().rules.for_tool(&entry.tool),
        };
        if tool.is_none() && rules.reads_traits() {
            return Err(Obstacle::ToolNotLoaded);
        }
        if rules.has_expressions() && json::nests_deeper_than(json::DEEPEST, arguments.text()) {
            return Err(Obstacle::ArgumentsRefused);
        }
        let (seen, numbers) = match &tool {
            Some(tool) if rules.has_expressions() => {
                as_seen(tool, entry, arguments, numbers).await?
            }
            _ => (arguments.clone(), numbers),
        };
        let (run, document) = (self.run_before(entry, &rules)?, Document::parse(seen.text()));
        let facts =
            Facts { tool: &entry.tool, args: document.root(), context: &entry.context, run: &run };
        if let Some(cause) = rules.obstacle(facts, |node| Some(gap_at(node)?.explanation())) {
            let gap =
                [Obstacle::Cut, Obstacle::Masked].into_iter().find(|it| it.explanation() == cause);
            // A rule that fails on all that it would see in a real call denies that call.
            gap.or(tool.is_none().then_some(Obstacle::ToolNotLoaded)).map_or(Ok(()), Err)?;
        }
        let ruling = screen::apply_rules(&rules, facts, numbers);
        Ok(LedgerRuling {
            action: spelling(&ruling.action),
            rule: ruling.rule,
            reason: ruling.reason,
        })
    }

    fn run_before(&self, entry: &LedgerEntry, rules: &Rules) -> Result<Run, Obstacle> {
        let mut run = Run::default();
        if !rules.reads_run() {
            return Ok(run);
        }
        for name in self.runs.tools_before(entry).ok_or(Obstacle::RunForgotten)? {
            let tags = match self.registry.listed_as(name) {
                Some(tool) => tool.options().tags.clone(),
                None => self.registry.config().tools.get(name).and_then(|it| it.tags.clone()),
            };
            run.tools.insert(name.to_owned());
            run.tags.extend(tags.into_iter().flatten());
        }
        Ok(run)
    }
}

/// `None` if the call may have ended before the rules saw it.
fn trial_in(story: &Story) -> Option<Trial<'_>> {
    let allowed = || LedgerRuling { action: spelling(&Action::Allow), rule: None, reason: None };
    let mut trial = Trial { ruling: allowed(), rewritten: None };
    let mut was_ruled = matches!(story.entry.outcome.as_str(), outcome::OK | "denied");
    for step in &story.steps {
        match &step.event {
            Event::Received { .. } | Event::Finished { .. } => continue,
            Event::Ruled { action, rule, reason } => {
                let (rule, reason) = (rule.clone(), reason.clone());
                let ruling = LedgerRuling { action: spelling(action), rule, reason };
                if !ruling.is_shortfall() {
                    trial.ruling = ruling;
                }
            }
            Event::Rewritten { arguments } => {
                trial = Trial { ruling: allowed(), rewritten: Some(arguments) };
            }
            // Later rulings are on an edit, or on the day of a resume.
            _ => return Some(trial),
        }
        was_ruled = true;
    }
    was_ruled.then_some(trial)
}

/// The values that a rule would see. The ledger has them only if a guard saw the call then.
async fn as_seen(
    tool: &Arc<Tool>,
    entry: &LedgerEntry,
    arguments: &Json,
    numbers: Numbers,
) -> Result<(Json, Numbers), Obstacle> {
    if numbers == Numbers::Exact || !tool.converts {
        let filled = tool.guard.with_defaults(arguments).map_err(|_| Obstacle::ArgumentsRefused)?;
        return Ok((tool.guard.mask(&filled, tool.guard.own_secrets()), numbers));
    }
    let context = Some(Context::clone(&entry.context));
    let params = CallParams { context, ..CallParams::default() };
    let origin = Origin::of_outside_answer();
    let invocation = Invocation::new(&entry.invocation_id, Arc::clone(tool), params, origin);
    let settling = async {
        let sent = invocation.with_guard(arguments, Guard::without_fixed).await;
        let checked = validate::check(&invocation, &sent).await?;
        settle::settle(&invocation, checked, Audience::RuleOrApprover).await
    };
    match settling.await {
        Ok(settled) => Ok((invocation.mask_arguments(settled.seen()).await, Numbers::Exact)),
        Err(_) if cut::was_cut(arguments) => Err(Obstacle::Cut),
        Err(_) if arguments.text().contains(MASK) => Err(Obstacle::Masked),
        Err(_) => Err(Obstacle::ArgumentsRefused),
    }
}

/// Whether this value stands in the place of the one that was sent.
fn gap_at(node: Node) -> Option<Obstacle> {
    match node.kind() {
        Kind::String if node.text().contains(MASK) => Some(Obstacle::Masked),
        _ => cut::is_mark(node).then_some(Obstacle::Cut),
    }
}
