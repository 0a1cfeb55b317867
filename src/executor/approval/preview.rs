//! Telling an approver what an edit would come to, before they give it.

use super::snapshot::{Snapshot, values_after_edit};
use crate::config::Limits;
use crate::json::{self, Document, Merge, Node, Rewrite, Shapes};
use crate::protocol::{Call, Error, ErrorKind, Issue, Json};
use crate::store::Approval;
use crate::tools::{Guard, MASK, invalid_argument, invalid_arguments};

/// The values that the tool would get, as far as a process without it can tell.
pub fn values_of_edit(approval: &Approval, edit: &Json, limits: &Limits) -> Result<Json, Error> {
    let (snapshot, call) = (Snapshot::read(approval)?, &approval.request.call);
    let (can_judge, sent, fixed) =
        (snapshot.can_judge(), snapshot.arguments.clone(), snapshot.fixed.clone());
    let guard = snapshot.into_guard(&call.tool, limits)?;
    if can_judge {
        return values_after_edit(&guard, &sent, &call.arguments, edit);
    }
    let edit = &with_fixed(call, edit, &fixed)?;
    let merge = Merge { old: &call.arguments, new: edit, where_same: &sent, where_changed: edit };
    let issues = new_issues(&guard, &sent, &merge.apply(Shapes::Match));
    if issues.is_empty() { Ok(edit.clone()) } else { Err(invalid_arguments(&call.tool, issues)) }
}

/// The edit, with the `fixed` arguments as they were shown.
fn with_fixed(call: &Call, edit: &Json, fixed: &[String]) -> Result<Json, Error> {
    let (shown, edited) = (Document::parse(call.arguments.text()), Document::parse(edit.text()));
    let mut rewrite = Rewrite::of(edited.root());
    for (name, value) in
        shown.root().members().filter(|(name, _)| fixed.iter().any(|it| it == name))
    {
        match edited.root().get(&name) {
            None => rewrite.extend(edited.root(), &name, value.text()),
            Some(written) if written.is_same_as(value) => {}
            Some(_) => return Err(invalid_argument(&call.tool, &name, "is set by the tool")),
        }
    }
    Ok(rewrite.finish().unwrap_or_else(|| edit.clone()))
}

/// A mask need not fit the schema. So this leaves out what was wrong before the edit too, and all
/// about an argument that holds a mask.
fn new_issues(guard: &Guard, sent: &Json, changed: &Json) -> Vec<Issue> {
    let issues_of = |arguments| match guard.check(arguments).map_err(|error| error.data.kind) {
        Err(ErrorKind::InvalidArguments { issues }) => issues,
        _ => Vec::new(),
    };
    let document = Document::parse(changed.text());
    let has_mask =
        |value: Node| value.any(&mut |it| it.as_str().is_some_and(|it| it.contains(MASK)));
    let masked = document.root().members().filter(|(_, value)| has_mask(*value));
    let masked: Vec<_> = masked.map(|(name, _)| json::pointer_step(&name)).collect();
    let is_masked =
        |issue: &Issue| masked.iter().any(|it| issue.path.split('/').nth(1) == Some(it));
    let before = issues_of(sent);
    issues_of(changed).into_iter().filter(|it| !before.contains(it) && !is_masked(it)).collect()
}
