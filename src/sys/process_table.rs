//! The processes that Linux lists in /proc.

use std::fs;

#[derive(Debug, Clone, Copy)]
pub struct ProcessInfo {
    pub id: i32,
    pub parent: i32,
    pub group: i32,
    /// The process is a zombie, and none of its threads is still running.
    pub has_ended: bool,
}

/// `id` may also be that of a thread. `None` if there is no such process.
pub fn info(id: i32) -> Option<ProcessInfo> {
    let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
    // The fields follow the name, which stands in brackets and may hold anything.
    let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
    let fields: Vec<_> = fields.split_whitespace().collect();
    let state = *fields.first()?;
    let threads = *fields.get(17)?;
    Some(ProcessInfo {
        id,
        parent: fields.get(1)?.parse().ok()?,
        group: fields.get(2)?.parse().ok()?,
        has_ended: matches!(state, "Z" | "X") && matches!(threads, "0" | "1"),
    })
}

pub fn ids() -> impl Iterator<Item = i32> {
    let names = fs::read_dir("/proc").into_iter().flatten().flatten();
    names.filter_map(|name| name.file_name().to_str()?.parse().ok())
}

pub fn all() -> impl Iterator<Item = ProcessInfo> {
    ids().filter_map(info)
}

pub fn children(id: i32) -> Vec<i32> {
    let mut children = Vec::new();
    for thread in fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten() {
        let listed = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        children.extend(listed.split_whitespace().filter_map(|child| child.parse::<i32>().ok()));
    }
    children
}
