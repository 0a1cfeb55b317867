//! The values of sidecall.toml that name files and folders, and a warning for each that is missing.

use std::path::{Path, PathBuf};

use super::in_home_or;
use super::outline::{ITEM, Node, Outline, Word};
use crate::diagnostic::{Diagnostic, SourceFile};
use crate::suggest;

/// The rest of a larger folder is neither offered nor searched for a likely name.
const MOST_ENTRIES: usize = 5000;
/// Each costs a search of its folder.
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
    /// It is made if it is missing.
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
    /// `file` is the configuration's own path.
    pub fn of(node: Node, file: &Path) -> Option<Self> {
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

    /// What a name in the folder that is `written` must follow, so as not to be looked up in PATH.
    pub fn needed_prefix(&self, written: &str) -> &'static str {
        if self.kind == PathKind::Program && written.is_empty() { "./" } else { "" }
    }

    /// What the folder that is `written` holds for this value, in the order of the names.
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
        // A folder that may not be read can hold the file all the same.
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
        // The fix goes between the quotes as it is.
        Some(format!("{folder}{best}")).filter(|path| !path.contains(['"', '\'', '\\', '\n']))
    }
}

/// Warnings, because a file may be made before it is needed. The text need not be valid.
pub fn missing_paths(source: &SourceFile) -> Vec<Diagnostic> {
    let outline = Outline::read(&source.text, None);
    let problems = outline.nodes().filter_map(|node| {
        let word =
            node.scalar().filter(|word| !word.quote.is_empty() && !word.lacks_closing_quote)?;
        PathValue::of(node, &source.path)?.problem(word)
    });
    problems.take(MOST_MISSING).collect()
}
