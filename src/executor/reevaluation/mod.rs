//! Applying today's rules to the calls in a ledger, for `sidecall check`. No tool runs, though its
//! owner may be asked to convert arguments.

mod runs;

use std::sync::Arc;

use serde::Serialize;

use self::runs::PastRuns;
use super::invocation::{Invocation, Origin};
use super::ruling::{self, NumberReading};
use super::settle;
use crate::json::{self, Document, Kind, Node};
use crate::protocol::{CallParams, Context, Json, LedgerEntry, LedgerRuling};
use crate::report::wire_name;
use crate::rules::{Action, EvalError, Facts, Gap, Rules, Run};
use crate::store::{CallHistory, Event, cut, outcome};
use crate::tools::{MASK, Registry, Tool};

/// Takes a ledger's entries oldest first. If it [`reads_runs`], it must be given every entry, and
/// not only those that are to be judged.
///
/// [`reads_runs`]: Self::reads_runs
pub struct Reevaluation {
    registry: Arc<Registry>,
    runs: PastRuns,
}

/// The ruling that a call got when it was made, and the one that it would get today.
pub struct Rulings {
    pub then: LedgerRuling,
    pub today: LedgerRuling,
}

/// Why a call is not judged.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum SkipReason {
    Cut,
    Masked,
    ToolNotLoaded,
    ArgumentsRefused,
    RunForgotten,
    NeverRuled,
}

impl SkipReason {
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

/// What the rules said of a call when it was made.
struct PastRuling<'a> {
    /// The ruling on the call as it came, or on a hook's rewrite if there was one.
    ruling: LedgerRuling,
    rewritten: Option<&'a Json>,
}

impl Reevaluation {
    pub fn new(registry: Arc<Registry>) -> Self {
        Self { registry, runs: PastRuns::default() }
    }

    /// Whether a ruling can depend on earlier entries.
    pub fn reads_runs(&self) -> bool {
        self.registry.config().rules.reads_run()
    }

    /// Notes an entry for the rules that read `run`. Call it for each entry, after that has been
    /// judged or skipped.
    pub fn remember(&mut self, history: &CallHistory) {
        if self.reads_runs() {
            self.runs.add(history);
        }
    }

    pub async fn judge(&self, history: &CallHistory) -> Result<Rulings, SkipReason> {
        let entry = &history.entry;
        let past = past_ruling(history).ok_or(SkipReason::NeverRuled)?;
        let was_converted = entry.sent_arguments.is_some() || entry.approval.is_some();
        let numbers =
            if was_converted { NumberReading::Exact } else { NumberReading::MaybeRounded };
        let mut today = self.rule_on(entry, &entry.arguments, numbers).await?;
        if let Some(rewritten) = past.rewritten
            && today.action != wire_name(&Action::Deny)
        {
            today = self.rule_on(entry, rewritten, NumberReading::Exact).await?;
        }
        Ok(Rulings { then: past.ruling, today })
    }

    async fn rule_on(
        &self,
        entry: &LedgerEntry,
        arguments: &Json,
        numbers: NumberReading,
    ) -> Result<LedgerRuling, SkipReason> {
        let tool = self.registry.listed_as(&entry.tool);
        let rules = match &tool {
            Some(tool) => tool.spec.rules.clone(),
            None => self.registry.config().rules.for_tool(&entry.tool),
        };
        if tool.is_none() && rules.reads_traits() {
            return Err(SkipReason::ToolNotLoaded);
        }
        if rules.has_expressions() && json::nests_deeper_than(json::DEEPEST, arguments.text()) {
            return Err(SkipReason::ArgumentsRefused);
        }
        let (seen, numbers) = match &tool {
            Some(tool) if rules.has_expressions() => {
                as_seen(tool, entry, arguments, numbers).await?
            }
            _ => (arguments.clone(), numbers),
        };
        let run = self.run_before(entry, &rules)?;
        let document = Document::parse(seen.text());
        let facts =
            Facts { tool: &entry.tool, args: document.root(), context: &entry.context, run: &run };
        if let Some(error) = rules.evaluation_error(facts, gap_at) {
            match error {
                EvalError::Gap(Gap::Cut) => return Err(SkipReason::Cut),
                EvalError::Gap(Gap::Masked) => return Err(SkipReason::Masked),
                EvalError::Failed(_) => {}
            }
            // With the tool loaded, the rule has seen all that it would in a real call, and its
            // failure denies the call.
            if tool.is_none() {
                return Err(SkipReason::ToolNotLoaded);
            }
        }
        let ruling = ruling::apply(&rules, facts, numbers);
        Ok(LedgerRuling {
            action: wire_name(&ruling.action),
            rule: ruling.rule,
            reason: ruling.reason,
            over_budget: false,
        })
    }

    fn run_before(&self, entry: &LedgerEntry, rules: &Rules) -> Result<Run, SkipReason> {
        let mut run = Run::default();
        if !rules.reads_run() {
            return Ok(run);
        }
        for name in self.runs.tools_before(entry).ok_or(SkipReason::RunForgotten)? {
            let tags = match self.registry.listed_as(name) {
                Some(tool) => tool.options().tags.clone(),
                None => {
                    self.registry.config().tools.get(name).and_then(|options| options.tags.clone())
                }
            };
            run.tools.insert(name.to_owned());
            run.tags.extend(tags.into_iter().flatten());
        }
        Ok(run)
    }
}

/// The ruling that a call got when it was made. `None` if it may have ended before the rules saw
/// it.
fn past_ruling(history: &CallHistory) -> Option<PastRuling<'_>> {
    // A call that is allowed by default has no event for that.
    let allowed = || LedgerRuling {
        action: wire_name(&Action::Allow),
        rule: None,
        reason: None,
        over_budget: false,
    };
    let mut past = PastRuling { ruling: allowed(), rewritten: None };
    let mut was_ruled = matches!(history.entry.outcome.as_str(), outcome::OK | "denied");
    for recorded in &history.events {
        match &recorded.event {
            Event::Received { .. } | Event::Finished { .. } => continue,
            Event::Ruled { over_budget: true, .. } => {}
            Event::Ruled { action, rule, reason, .. } => {
                let (rule, reason) = (rule.clone(), reason.clone());
                past.ruling =
                    LedgerRuling { action: wire_name(action), rule, reason, over_budget: false };
            }
            Event::Rewritten { arguments } => {
                past = PastRuling { ruling: allowed(), rewritten: Some(arguments) };
            }
            // Any later ruling is on an approver's edit, or was made when the call was resumed.
            _ => return Some(past),
        }
        was_ruled = true;
    }
    was_ruled.then_some(past)
}

/// The values that a rule would see today. The ledger has those only if a guard saw the call when
/// it was made.
async fn as_seen(
    tool: &Arc<Tool>,
    entry: &LedgerEntry,
    arguments: &Json,
    numbers: NumberReading,
) -> Result<(Json, NumberReading), SkipReason> {
    if numbers == NumberReading::Exact || !tool.converts {
        let filled =
            tool.spec.with_defaults(arguments).map_err(|_| SkipReason::ArgumentsRefused)?;
        return Ok((tool.spec.mask(&filled, tool.spec.own_secrets()), numbers));
    }
    let context = Some(Context::clone(&entry.context));
    let params = CallParams { context, ..CallParams::default() };
    let origin = Origin::without_caller();
    let invocation = Invocation::new(&entry.invocation_id, Arc::clone(tool), params, origin);
    match settle::settle_stored(&invocation, arguments).await {
        Ok(settled) => Ok((invocation.mask_arguments(settled.seen()).await, NumberReading::Exact)),
        Err(_) if cut::was_cut(arguments) => Err(SkipReason::Cut),
        Err(_) if arguments.text().contains(MASK) => Err(SkipReason::Masked),
        Err(_) => Err(SkipReason::ArgumentsRefused),
    }
}

/// Whether the ledger has put this value in the place of the one that was sent, and why.
fn gap_at(node: Node) -> Option<Gap> {
    match node.kind() {
        Kind::String if node.text().contains(MASK) => Some(Gap::Masked),
        _ => cut::is_mark(node).then_some(Gap::Cut),
    }
}
