//! The values of sidecall.toml that name files and folders, and a warning for each that is missing.

use std::path::{Path, PathBuf};

use super::outline::{ITEM, TomlNode, TomlOutline, Word};
use crate::diagnostic::{Diagnostic, SourceFile};
use crate::suggest;

/// The rest of a larger folder is neither offered nor searched for a likely name.
const MOST_ENTRIES: usize = 5000;
/// Only this many missing paths are reported, because each costs a search of its folder.
const MOST_MISSING: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum PathKind {
    PythonFile,
    McpFile,
    WorkingFolder,
    /// The first word of `argv`, which is looked up in PATH unless it has a slash.
    Program,
    /// A later word of `argv`, which need not be a path.
    ProgramArgument,
    Readable,
    /// A sandbox's `write`, which is made if it is missing.
    Writable,
}

/// A value that names a path.
pub struct PathValue {
    kind: PathKind,
    /// Where a relative path starts.
    folder: PathBuf,
}

pub struct FolderEntry {
    pub name: String,
    pub is_folder: bool,
}

impl PathValue {
    /// `None` unless the node's key takes a path. `file` is the configuration's own path.
    pub fn of(node: TomlNode, file: &Path) -> Option<Self> {
        let kind = match node.path().as_slice() {
            ["python", ITEM, "file"] => PathKind::PythonFile,
            ["mcp_file", ITEM, "path"] => PathKind::McpFile,
            ["python" | "command" | "mcp" | "worker", ITEM, "cwd"] => PathKind::WorkingFolder,
            ["command" | "mcp" | "worker", ITEM, "argv", ITEM] if node.is_first_item() => {
                PathKind::Program
            }
            ["command" | "mcp" | "worker", ITEM, "argv", ITEM] => PathKind::ProgramArgument,
            ["sandbox", _, "read", ITEM] => PathKind::Readable,
            ["sandbox", _, "write", ITEM] => PathKind::Writable,
            _ => return None,
        };
        let mut folder = std::path::absolute(file).ok()?.parent()?.to_owned();
        if kind == PathKind::ProgramArgument {
            folder.extend(node.parent()?.parent()?.text_of("cwd"));
        }
        Some(Self { kind, folder })
    }

    pub fn resolve(&self, written: &str) -> PathBuf {
        match self.kind {
            PathKind::McpFile | PathKind::Readable | PathKind::Writable => {
                in_home_or(&self.folder, written)
            }
            _ => self.folder.join(written).components().collect(),
        }
    }

    /// What a completion must put before a file's name, given the folder that is `written` so far.
    /// A program without a slash would be looked up in PATH.
    pub fn needed_prefix(&self, written: &str) -> &'static str {
        if self.kind == PathKind::Program && written.is_empty() { "./" } else { "" }
    }

    /// The entries of the folder `written` that this value could name, sorted by name.
    pub fn entries(&self, written: &str) -> Vec<FolderEntry> {
        let entries = self.resolve(written).read_dir().into_iter().flatten().take(MOST_ENTRIES);
        let entries = entries.flatten().filter_map(|entry| {
            Some(FolderEntry {
                name: entry.file_name().into_string().ok()?,
                is_folder: entry.path().is_dir(),
            })
        });
        let mut entries: Vec<_> = entries.filter(|entry| self.may_name(entry)).collect();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        entries
    }

    fn may_name(&self, FolderEntry { name, is_folder }: &FolderEntry) -> bool {
        match self.kind {
            _ if *is_folder => name != "__pycache__",
            PathKind::PythonFile => name.ends_with(".py"),
            PathKind::McpFile => name.ends_with(".json") || name.ends_with(".jsonc"),
            PathKind::WorkingFolder => false,
            _ => true,
        }
    }

    fn problem(&self, word: &Word) -> Option<Diagnostic> {
        let written = word.text.as_str();
        let noun = match self.kind {
            PathKind::PythonFile | PathKind::McpFile => "file",
            PathKind::WorkingFolder => "folder",
            PathKind::Program if written.contains('/') => "program",
            PathKind::Readable => "file or folder",
            PathKind::Program | PathKind::ProgramArgument | PathKind::Writable => return None,
        };
        let path = self.resolve(written);
        // A path that we may not look at can exist all the same.
        let is_missing =
            |error: &std::io::Error| error.kind() != std::io::ErrorKind::PermissionDenied;
        let warning = |message| Diagnostic::warning(message).at(word.span.clone());
        match (path.metadata(), noun) {
            (Ok(found), "file" | "program") if found.is_dir() => {
                Some(warning(format!("'{written}' is a folder, not a {noun}")))
            }
            (Ok(found), "folder") if !found.is_dir() => {
                Some(warning(format!("'{written}' is a file, not a folder")))
            }
            (Err(error), _) if is_missing(&error) => {
                let warning = warning(format!("the {noun} '{written}' does not exist"));
                let warning = warning.help(format!("it is looked for at {}", path.display()));
                Some(warning.suggest(self.likely_meant(written).as_deref()))
            }
            _ => None,
        }
    }

    fn likely_meant(&self, written: &str) -> Option<String> {
        let (folder, name) = written.split_at(written.rfind('/').map_or(0, |slash| slash + 1));
        let wants_file = !matches!(self.kind, PathKind::WorkingFolder | PathKind::Readable);
        let entries = self.entries(folder);
        let fitting = entries.iter().filter(|entry| !(wants_file && entry.is_folder));
        let best = suggest::best(name, fitting.map(|entry| entry.name.as_str()))?;
        let path = format!("{folder}{best}");
        // The fix is put between the value's quotes as it is, so it must need no escape.
        (!path.contains(['"', '\'', '\\', '\n'])).then_some(path)
    }
}

/// Resolves a path from the home folder if it begins with `~`, and else from `folder`.
pub fn in_home_or(folder: &Path, written: &str) -> PathBuf {
    match (Path::new(written).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => folder.join(written).components().collect(),
    }
}

/// A warning for each path that does not exist. They are not errors, because a file may be made
/// before it is needed. The text need not be valid TOML.
pub fn missing_paths(source: &SourceFile) -> Vec<Diagnostic> {
    let outline = TomlOutline::read(&source.text, None);
    let problems = outline.nodes().filter_map(|node| {
        let word =
            node.scalar().filter(|word| !word.quote.is_empty() && !word.lacks_closing_quote)?;
        PathValue::of(node, &source.path)?.problem(word)
    });
    problems.take(MOST_MISSING).collect()
}
