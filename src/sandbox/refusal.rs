//! Telling from a failure's text that the sandbox refused something, and which setting allows it.
//!
//! The kernel reports a refusal only to the sandboxed process, and only as an error number. So this
//! module reads what runtimes print for those numbers, and speaks with certainty only where the
//! grants confirm it.

use std::path::Path;

use bytesize::ByteSize;

use super::environment;
use super::granted_files::GrantedFiles;
use super::grants::Grants;
use super::paths::real_path;
use super::proxy::RefusedHost;
use crate::protocol::{ErrorKind, Network};
use crate::sys::confine::Bound;

/// Only the end of a text is read, which is where a failure stands.
const MOST_READ_BYTES: usize = 8 << 10;
const FILE_REFUSED: [&str; 3] = ["permission denied", "eacces", "invalid cross-device link"];
const DATABASE_REFUSED: [&str; 2] = ["unable to open database file", "readonly database"];
const QUOTES: [char; 4] = ['\'', '"', '‘', '’'];
const NETWORK_REFUSED: [&str; 10] = [
    "network is unreachable",
    "enetunreach",
    "failure in name resolution",
    "name or service not known",
    "eai_again",
    "enotfound",
    "could not resolve host",
    "couldn't connect to server",
    "all connection attempts failed",
    "connection refused",
];

/// The explanation to add to a failure, if its text shows a refusal. Relative paths in `text` start
/// from `folder`.
pub fn explain(
    text: &str,
    refused: &[RefusedHost],
    grants: &Grants,
    granted: &GrantedFiles,
    folder: &Path,
) -> Option<String> {
    let text = &text[text.ceil_char_boundary(text.len().saturating_sub(MOST_READ_BYTES))..];
    let lines = || text.lines().rev();
    let about_file = |line: &str| about_files(&refused_paths(line), grants, granted, folder);
    // The tool may have carried on after a host was refused, and failed on a file.
    if let Some(host) = refused.last() {
        let about_host = host.explanation();
        return Some(match lines().find_map(about_file) {
            Some(about_file) => format!("{about_host}\n{about_file}"),
            None => about_host,
        });
    }
    let certain = lines().find_map(|line| about_file(line).or_else(|| other_cause(line, grants)));
    certain.or_else(|| lines().find_map(likely_cause).map(String::from))
}

fn other_cause(line: &str, grants: &Grants) -> Option<String> {
    if find_phrase(line, &NETWORK_REFUSED).is_some() {
        about_network(&grants.settings.network).map(String::from)
    } else if find_phrase(line, &["file too large", "file size limit", "efbig"]).is_some() {
        grants.settings.file_size.map(|size| explain_bound(Bound::FileSize(size.0)))
    } else if find_phrase(line, &["keyerror", "variable", "not set", "missing", "required"])
        .is_some()
    {
        about_variables(line, grants)
    } else {
        None
    }
}

fn likely_cause(line: &str) -> Option<&'static str> {
    if find_phrase(line, &FILE_REFUSED).or(find_phrase(line, &DATABASE_REFUSED)).is_some() {
        Some(
            "The sandbox may have refused it. To allow a file, add its folder to `read` or `write`.",
        )
    } else if find_phrase(line, &["operation not permitted", "eperm"]).is_some() {
        Some("The sandbox may have refused it. No setting allows acting on other processes.")
    } else {
        None
    }
}

/// Where one of the phrases, which are in lower case, stands in the line as whole words.
fn find_phrase(line: &str, phrases: &[&str]) -> Option<usize> {
    let lower = line.to_ascii_lowercase();
    let is_whole = |(at, phrase): &(usize, &str)| {
        !lower[..*at].ends_with(char::is_alphanumeric)
            && !lower[at + phrase.len()..].starts_with(char::is_alphanumeric)
    };
    phrases.iter().find_map(|phrase| Some(lower.match_indices(phrase).find(is_whole)?.0))
}

/// The kind of error of a call that has exceeded a bound.
pub fn kind_of_bound(bound: Bound) -> ErrorKind {
    let max = match bound {
        Bound::Memory(most) | Bound::FileSize(most) => most,
        Bound::Processes(most) => most.into(),
    };
    ErrorKind::Limit { limit: format!("sandbox.{}", setting_of(bound)), max }
}

pub fn explain_bound(bound: Bound) -> String {
    let what = match bound {
        Bound::Memory(most) => format!("more than {} of memory", ByteSize(most)),
        Bound::Processes(most) => format!("more than {most} processes"),
        Bound::FileSize(most) => format!("a file over {}", ByteSize(most)),
    };
    format!("The sandbox refused {what}. To allow more, raise its `{}`.", setting_of(bound))
}

fn setting_of(bound: Bound) -> &'static str {
    match bound {
        Bound::Memory(_) => "memory",
        Bound::Processes(_) => "processes",
        Bound::FileSize(_) => "file_size",
    }
}

fn about_files(
    paths: &[String],
    grants: &Grants,
    granted: &GrantedFiles,
    folder: &Path,
) -> Option<String> {
    let mut paths: Vec<_> = paths.iter().map(|path| real_path(&folder.join(path))).collect();
    // Text whose folder does not exist is not a path, or lay in the temporary folder of a process
    // that has ended.
    paths.retain(|path| path.parent().is_none_or(Path::exists));
    if let Some(old) = granted.replaced().find(|old| paths.iter().any(|it| it.starts_with(old))) {
        return Some(format!(
            "The sandbox refused {}, which has been replaced since this process was granted it. \
             A new process has the new one.",
            old.display()
        ));
    }
    let path = paths.iter().find(|path| !grants.writes(path))?;
    let shown = path.display();
    Some(if grants.is_state(path) {
        format!("The sandbox refused {shown}. No setting allows sidecall's own state.")
    } else if path.starts_with("/proc") {
        format!("The sandbox refused {shown}. No setting allows a look into other processes.")
    } else if grants.reads(path) || !path.exists() {
        format!("The sandbox refused to change {shown}. To allow it, add its folder to `write`.")
    } else if path.ends_with(".env") {
        format!(
            "The sandbox refused {shown}. To allow it, add it to `read`. If a library only looks \
             for it, give the tool another `cwd`, and name the variables that it needs in `env`."
        )
    } else {
        format!(
            "The sandbox refused {shown}. To allow it, add it to `read`, or to `write` to change it."
        )
    })
}

/// The paths that a line says were refused: in quotes after the cause, as Python and Node do, or
/// else just before it, as in `cat: x: Permission denied`.
pub(super) fn refused_paths(line: &str) -> Vec<String> {
    let Some(cause) = find_phrase(line, &FILE_REFUSED) else { return Vec::new() };
    let (before, after) = line.split_at(cause);
    let closed = after.rsplit_once(QUOTES).map_or("", |(closed, _)| closed);
    let quoted: Vec<_> = closed.split(QUOTES).skip(1).step_by(2).map(String::from).collect();
    if !quoted.is_empty() {
        return quoted;
    }
    let Some((_, last)) = before.strip_suffix(": ").and_then(|start| start.rsplit_once(": "))
    else {
        return Vec::new();
    };
    let verbs = ["cannot create ", "cannot open "];
    let unquoted = || verbs.iter().find_map(|verb| last.strip_prefix(verb)).unwrap_or(last);
    vec![last.rsplit(QUOTES).nth(1).unwrap_or_else(unquoted).to_owned()]
}

fn about_network(network: &Network) -> Option<&'static str> {
    match network {
        Network::All(true) => None,
        Network::Hosts(hosts) if !hosts.is_empty() => Some(
            "The sandbox refused a connection that does not go through its proxy (HTTPS_PROXY). \
             To allow those, set its `network` to true.",
        ),
        Network::All(false) | Network::Hosts(_) => Some(
            "The sandbox refused the network. To allow it, list the hosts in its `network`, or \
             set that to true.",
        ),
    }
}

fn about_variables(line: &str, grants: &Grants) -> Option<String> {
    let mut words = line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let name =
        words.find(|word| word.len() > 1 && environment::is_withheld(word, &grants.settings))?;
    Some(format!("The sandbox does not pass on {name}. If the tool needs it, add it to `env`."))
}
