//! Showing an approver the values that an edit would run with, before they give their answer.

use super::snapshot::{CallSnapshot, values_after_edit};
use crate::config::Limits;
use crate::json::{self, Document, Merge, Node, Rewrite, Shapes};
use crate::protocol::{Call, Error, ErrorKind, Issue, Json};
use crate::store::Approval;
use crate::tools::{MASK, ToolSpec, invalid_argument, invalid_arguments};

/// The values that the tool would get, as far as a process without the tool can tell.
pub fn values_of_edit(approval: &Approval, edit: &Json, limits: &Limits) -> Result<Json, Error> {
    let (snapshot, call) = (CallSnapshot::read(approval)?, &approval.request.call);
    let can_judge = snapshot.can_judge();
    let (sent, fixed) = (snapshot.arguments.clone(), snapshot.fixed.clone());
    let spec = snapshot.into_spec(&call.tool, limits)?;
    if can_judge {
        return values_after_edit(&spec, &sent, &call.arguments, edit);
    }
    let edit = &with_fixed(call, edit, &fixed)?;
    let merge = Merge { old: &call.arguments, new: edit, where_same: &sent, where_changed: edit };
    let issues = new_issues(&spec, &sent, &merge.apply(Shapes::Match));
    if issues.is_empty() { Ok(edit.clone()) } else { Err(invalid_arguments(&call.tool, issues)) }
}

/// The edit, with the `fixed` arguments as they were shown.
fn with_fixed(call: &Call, edit: &Json, fixed: &[String]) -> Result<Json, Error> {
    let (shown, edited) = (Document::parse(call.arguments.text()), Document::parse(edit.text()));
    let mut rewrite = Rewrite::of(edited.root());
    let is_fixed = |name: &str| fixed.iter().any(|other| other == name);
    for (name, value) in shown.root().members().filter(|(name, _)| is_fixed(name)) {
        match edited.root().get(&name) {
            None => rewrite.extend(edited.root(), &name, value.text()),
            Some(written) if written.is_same_as(value) => {}
            Some(_) => return Err(invalid_argument(&call.tool, &name, "is set by the tool")),
        }
    }
    Ok(rewrite.finish().unwrap_or_else(|| edit.clone()))
}

/// The issues that an edit adds. A mask need not fit the schema, so this leaves out the issues that
/// the masked call had before the edit, and those of any argument that holds a mask.
fn new_issues(spec: &ToolSpec, sent: &Json, changed: &Json) -> Vec<Issue> {
    let issues_of = |arguments| match spec.check(arguments).map_err(|error| error.data.kind) {
        Err(ErrorKind::InvalidArguments { issues }) => issues,
        _ => Vec::new(),
    };
    let document = Document::parse(changed.text());
    let mut is_mask = |node: Node| node.as_str().is_some_and(|text| text.contains(MASK));
    let masked = document.root().members().filter(|(_, value)| value.any(&mut is_mask));
    let masked: Vec<_> = masked.map(|(name, _)| json::pointer_step(&name)).collect();
    let is_masked =
        |issue: &Issue| masked.iter().any(|name| issue.path.split('/').nth(1) == Some(name));
    let before = issues_of(sent);
    let mut issues = issues_of(changed);
    issues.retain(|issue| !before.contains(issue) && !is_masked(issue));
    issues
}
