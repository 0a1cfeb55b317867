//! Finding a call's record, or saying which record is nearest.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::difference::{self, Difference, MOST_FOUND};
use super::record::Record;
use crate::json::Document;
use crate::protocol::Json;
use crate::report::one_line;
use crate::tools::{Guard, Secrets};
use crate::visible::clipped;

const CALL_COLUMNS: usize = 200;

pub struct Records {
    all: Vec<Arc<Record>>,
    by_tool: HashMap<String, OfTool>,
}

/// One tool's records, by their places among all.
#[derive(Default)]
struct OfTool {
    all: Vec<usize>,
    unused: Mutex<BTreeSet<usize>>,
    argument_bytes: usize,
}

/// A call that looks for its record.
pub struct Sought {
    pub guard: Arc<Guard>,
    pub secrets: Arc<Secrets>,
    pub sent: Json,
    pub seen: Json,
    /// It was made from within another call, which in a replay means by a hook.
    pub is_nested: bool,
}

/// A record that a call has taken, and that no other call can take.
#[derive(Clone)]
pub struct Taken {
    pub record: Arc<Record>,
    /// Where equal calls come to different values, as with a default that is new each time.
    varying_paths: Arc<HashSet<String>>,
}

impl Records {
    pub fn new(records: Vec<Record>) -> Self {
        let mut by_tool = HashMap::<_, OfTool>::new();
        for (index, record) in records.iter().enumerate() {
            let of_tool = by_tool.entry(record.tool.clone()).or_default();
            of_tool.all.push(index);
            of_tool.unused.get_mut().insert(index);
            of_tool.argument_bytes += record.arguments.text().len();
        }
        Self { all: records.into_iter().map(Arc::new).collect(), by_tool }
    }

    /// How much a search among this tool's records may have to read.
    pub fn argument_bytes(&self, tool: &str) -> usize {
        self.by_tool.get(tool).map_or(0, |of_tool| of_tool.argument_bytes)
    }

    /// Takes the first unused record that is equal to the call. The error tells of the nearest.
    pub fn take(&self, call: &Sought) -> Result<Taken, String> {
        let sent = with_defaults(&call.guard, &call.sent);
        let (sent, seen) = (Document::parse(sent.text()), Document::parse(call.seen.text()));
        let is_equal = |record: &Record| {
            (call.is_nested || !record.is_nested)
                && (compare(&record.arguments, &seen, 1, |found| found.is_empty())
                    || compare(&with_defaults(&call.guard, record.sent()), &sent, 1, |found| {
                        found.is_empty()
                    }))
        };
        let record =
            self.take_first(&call.guard.name, is_equal).ok_or_else(|| self.nearest(call, &sent))?;
        let paths = |found: Vec<Difference>| found.into_iter().map(|it| it.path).collect();
        let varying_paths = Arc::new(compare(&record.arguments, &seen, MOST_FOUND, paths));
        Ok(Taken { record, varying_paths })
    }

    pub fn take_first(&self, tool: &str, fits: impl Fn(&Record) -> bool) -> Option<Arc<Record>> {
        let mut unused = self.by_tool.get(tool)?.unused.lock();
        let index = unused.iter().copied().find(|&index| fits(&self.all[index]))?;
        unused.remove(&index);
        Some(Arc::clone(&self.all[index]))
    }

    fn nearest(&self, call: &Sought, sent: &Document) -> String {
        let recorded = |index: usize| with_defaults(&call.guard, self.all[index].sent());
        let nearest = self.by_tool.get(&call.guard.name).and_then(|of_tool| {
            let unused = of_tool.unused.lock();
            of_tool.all.iter().copied().min_by_key(|&index| {
                compare(&recorded(index), sent, MOST_FOUND, |found| {
                    let unlikeness = found.first().map(Difference::unlikeness);
                    (found.len(), !unused.contains(&index), unlikeness)
                })
            })
        });
        let Some(index) = nearest else { return self.next_of_another_tool() };
        let Record { line, is_nested, .. } = *self.all[index];
        let lines = |found: Vec<Difference>| difference::listed(&found, &call.secrets);
        match compare(&recorded(index), sent, MOST_FOUND, lines) {
            lines if !lines.is_empty() => format!("The nearest is on line {line}:{lines}"),
            _ if is_nested && !call.is_nested => {
                format!("The equal call on line {line} was made from within another call.")
            }
            _ => format!("The equal record on line {line} has been used, and none is left."),
        }
    }

    fn next_of_another_tool(&self) -> String {
        match self.unused().first() {
            Some(record) => format!(
                "No record is of this tool. The first unused one is on line {}: {}",
                record.line,
                describe(&record.tool, record.sent())
            ),
            None => "No record is of this tool, and none is left unused.".to_owned(),
        }
    }

    /// In the file's order. A nested call does not count, since the tool that made it never runs.
    pub fn unused(&self) -> Vec<&Record> {
        let mut indexes = Vec::new();
        self.by_tool.values().for_each(|of_tool| indexes.extend(of_tool.unused.lock().iter()));
        indexes.sort_unstable();
        let records = indexes.into_iter().map(|index: usize| &*self.all[index]);
        records.filter(|record| !record.is_nested).collect()
    }
}

impl Taken {
    /// Lines that say how `arguments` differ from those that the tool got. Empty if they do not.
    pub fn changes_in(&self, arguments: &Json, secrets: &Secrets) -> String {
        let (recorded, called) = (self.record.final_arguments(), Document::parse(arguments.text()));
        compare(recorded, &called, MOST_FOUND, |mut found| {
            found.retain(|difference| !self.varying_paths.contains(&difference.path));
            difference::listed(&found, secrets)
        })
    }
}

/// The ledger has a call's defaults only if a guard saw them, so both sides are given them.
fn with_defaults(guard: &Guard, arguments: &Json) -> Json {
    guard.with_defaults(arguments).unwrap_or_else(|_| arguments.clone())
}

fn compare<T>(
    recorded: &Json,
    called: &Document,
    most: usize,
    read: impl FnOnce(Vec<Difference>) -> T,
) -> T {
    read(difference::between(Document::parse(recorded.text()).root(), called.root(), most))
}

/// A call on one line.
pub fn describe(tool: &str, masked_arguments: &Json) -> String {
    let text = masked_arguments.text();
    let arguments =
        if text.len() > 16 * CALL_COLUMNS { text.to_owned() } else { one_line(masked_arguments) };
    clipped(&format!("{tool} {arguments}"), CALL_COLUMNS)
}
