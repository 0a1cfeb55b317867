//! Finding a program's own source files, in folders that hold other things too.

use std::collections::{BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

/// The search of one folder ends after this many names. The search goes level by level, so the
/// files that it misses are the deepest.
const MOST_NAMES: usize = 50_000;

/// A folder of which only the source files may be read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CodeFolder {
    pub path: PathBuf,
    pub language: Language,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Python,
    JavaScript,
}

#[derive(Default)]
pub struct CodeFiles {
    pub files: Vec<PathBuf>,
    /// Each folder on the way to one of the files. An interpreter lists these to find a module.
    pub folders: BTreeSet<PathBuf>,
}

/// Searches `roots` for source files, and leaves out the folders for which `is_skipped` holds. This
/// blocks.
pub fn find(roots: &[CodeFolder], is_skipped: impl Fn(&PathBuf) -> bool) -> CodeFiles {
    let mut found = CodeFiles::default();
    for root in roots {
        for file in search(root, &is_skipped) {
            let parents = file.ancestors().skip(1).take_while(|it| it.starts_with(&root.path));
            found.folders.extend(parents.map(Path::to_owned));
            found.files.push(file);
        }
    }
    found
}

fn search(root: &CodeFolder, is_skipped: impl Fn(&PathBuf) -> bool) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut names_left = MOST_NAMES;
    let mut queue = VecDeque::from([root.path.clone()]);
    while names_left > 0
        && let Some(folder) = queue.pop_front()
    {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(names_left) {
            names_left -= 1;
            let (Ok(kind), Ok(name)) = (entry.file_type(), entry.file_name().into_string()) else {
                continue;
            };
            let path = entry.path();
            if kind.is_file() && is_source(&name, root.language) {
                files.push(path);
            } else if kind.is_dir() && may_hold_source(&name, root.language) && !is_skipped(&path) {
                queue.push_back(path);
            }
        }
    }
    files
}

fn is_source(name: &str, language: Language) -> bool {
    let endings: &[&str] = match language {
        Language::Python => &[".py", ".pyc", ".so"],
        Language::JavaScript => &[".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".node", ".wasm"],
    };
    let is_manifest = language == Language::JavaScript && name == "package.json";
    let is_hidden = name.starts_with('.');
    is_manifest || (!is_hidden && endings.iter().any(|ending| name.ends_with(ending)))
}

fn may_hold_source(name: &str, language: Language) -> bool {
    let is_importable = match language {
        Language::Python => name.chars().all(|c| c.is_alphanumeric() || c == '_'),
        Language::JavaScript => !name.starts_with('.'),
    };
    is_importable && name != "node_modules"
}
