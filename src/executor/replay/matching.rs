//! Finding a call's record, or saying which record is most like the call.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::difference::{self, Difference, MOST_FOUND};
use super::record::RecordedCall;
use crate::json::Document;
use crate::protocol::Json;
use crate::report::one_line;
use crate::tools::{Secrets, ToolSpec};
use crate::visible::clipped;

const CALL_COLUMNS: usize = 200;

pub struct RecordIndex {
    all: Vec<Arc<RecordedCall>>,
    by_tool: HashMap<String, ToolRecords>,
}

/// One tool's records, as indexes into all records.
#[derive(Default)]
struct ToolRecords {
    all: Vec<usize>,
    unused: Mutex<BTreeSet<usize>>,
    argument_bytes: usize,
}

/// A call whose record is looked for.
pub struct ReplayedCall {
    pub spec: Arc<ToolSpec>,
    pub secrets: Arc<Secrets>,
    pub sent: Json,
    pub seen: Json,
    /// Whether it was made from within another call, which in a replay means by a hook.
    pub is_nested: bool,
}

/// A record that a call has taken, and that no other call can take.
#[derive(Clone)]
pub struct MatchedRecord {
    pub record: Arc<RecordedCall>,
    /// The paths at which the call's values differ from the record's although the calls are equal,
    /// as they do for a default that is new each time.
    varying_paths: Arc<HashSet<String>>,
}

impl RecordIndex {
    pub fn new(records: Vec<RecordedCall>) -> Self {
        let mut by_tool = HashMap::<_, ToolRecords>::new();
        for (index, record) in records.iter().enumerate() {
            let of_tool = by_tool.entry(record.tool.clone()).or_default();
            of_tool.all.push(index);
            of_tool.unused.get_mut().insert(index);
            of_tool.argument_bytes += record.arguments.text().len();
        }
        Self { all: records.into_iter().map(Arc::new).collect(), by_tool }
    }

    /// How many bytes a search among this tool's records may have to read.
    pub fn argument_bytes(&self, tool: &str) -> usize {
        self.by_tool.get(tool).map_or(0, |of_tool| of_tool.argument_bytes)
    }

    /// Takes the first unused record that is equal to the call. The error describes the nearest
    /// record.
    pub fn take(&self, call: &ReplayedCall) -> Result<MatchedRecord, String> {
        let sent = with_defaults(&call.spec, &call.sent);
        let (sent, seen) = (Document::parse(sent.text()), Document::parse(call.seen.text()));
        let is_equal = |record: &RecordedCall| {
            if record.is_nested && !call.is_nested {
                return false;
            }
            is_same(&record.arguments, &seen)
                || is_same(&with_defaults(&call.spec, record.sent()), &sent)
        };
        let Some(record) = self.take_first(call.spec.name(), is_equal) else {
            return Err(self.describe_nearest(call, &sent));
        };
        let recorded = Document::parse(record.arguments.text());
        let differences = difference::between(recorded.root(), seen.root(), MOST_FOUND);
        let varying_paths = Arc::new(differences.into_iter().map(|found| found.path).collect());
        Ok(MatchedRecord { record, varying_paths })
    }

    pub fn take_first(
        &self,
        tool: &str,
        fits: impl Fn(&RecordedCall) -> bool,
    ) -> Option<Arc<RecordedCall>> {
        let mut unused = self.by_tool.get(tool)?.unused.lock();
        let index = unused.iter().copied().find(|&index| fits(&self.all[index]))?;
        unused.remove(&index);
        Some(Arc::clone(&self.all[index]))
    }

    fn describe_nearest(&self, call: &ReplayedCall, sent: &Document) -> String {
        let Some(index) = self.nearest(call, sent) else { return self.describe_first_unused() };
        let record = &self.all[index];
        let recorded = with_defaults(&call.spec, record.sent());
        let recorded = Document::parse(recorded.text());
        let differences = difference::between(recorded.root(), sent.root(), MOST_FOUND);
        let line = record.line;
        if !differences.is_empty() {
            format!(
                "The nearest is on line {line}:{}",
                difference::listed(&differences, &call.secrets)
            )
        } else if record.is_nested && !call.is_nested {
            format!("The equal call on line {line} was made from within another call.")
        } else {
            format!("The equal record on line {line} has been used, and none is left.")
        }
    }

    /// The index of the tool's record with the fewest differences. Among those, an unused one goes
    /// first, and then the one whose first difference is smallest.
    fn nearest(&self, call: &ReplayedCall, sent: &Document) -> Option<usize> {
        let of_tool = self.by_tool.get(call.spec.name())?;
        let unused = of_tool.unused.lock();
        of_tool.all.iter().copied().min_by_key(|&index| {
            let recorded = with_defaults(&call.spec, self.all[index].sent());
            let recorded = Document::parse(recorded.text());
            let differences = difference::between(recorded.root(), sent.root(), MOST_FOUND);
            let is_used = !unused.contains(&index);
            (differences.len(), is_used, differences.first().map(Difference::unlikeness))
        })
    }

    fn describe_first_unused(&self) -> String {
        match self.unused().first() {
            Some(record) => format!(
                "No record is of this tool. The first unused one is on line {}: {}",
                record.line,
                describe(&record.tool, record.sent())
            ),
            None => "No record is of this tool, and none is left unused.".to_owned(),
        }
    }

    /// The unused records, in the file's order. Nested calls are left out, because the tools that
    /// made them never run in a replay.
    pub fn unused(&self) -> Vec<&RecordedCall> {
        let mut indexes = Vec::new();
        for of_tool in self.by_tool.values() {
            indexes.extend(of_tool.unused.lock().iter());
        }
        indexes.sort_unstable();
        let records = indexes.into_iter().map(|index: usize| &*self.all[index]);
        records.filter(|record| !record.is_nested).collect()
    }
}

impl MatchedRecord {
    /// Lines that say how `arguments` differ from those that the recorded tool got. Empty if they
    /// do not.
    pub fn changes_in(&self, arguments: &Json, secrets: &Secrets) -> String {
        let recorded = Document::parse(self.record.final_arguments().text());
        let called = Document::parse(arguments.text());
        let mut differences = difference::between(recorded.root(), called.root(), MOST_FOUND);
        differences.retain(|difference| !self.varying_paths.contains(&difference.path));
        difference::listed(&differences, secrets)
    }
}

/// The ledger has a call's defaults only if a guard saw them, so they are filled in on both sides
/// of a comparison.
fn with_defaults(spec: &ToolSpec, arguments: &Json) -> Json {
    spec.with_defaults(arguments).unwrap_or_else(|_| arguments.clone())
}

fn is_same(recorded: &Json, called: &Document) -> bool {
    difference::between(Document::parse(recorded.text()).root(), called.root(), 1).is_empty()
}

/// A call on one line, for a message.
pub fn describe(tool: &str, masked_arguments: &Json) -> String {
    let text = masked_arguments.text();
    let arguments =
        if text.len() > 16 * CALL_COLUMNS { text.to_owned() } else { one_line(masked_arguments) };
    clipped(&format!("{tool} {arguments}"), CALL_COLUMNS)
}
