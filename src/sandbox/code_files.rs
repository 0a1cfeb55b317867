//! Finding a program's own source files, in folders that hold other things too.

use std::collections::{BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

/// The search of one folder ends after this many names. It goes level by level, so what it misses
/// lies deepest.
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
    /// Each folder that leads to one of them. An interpreter lists these to find a module.
    pub folders: BTreeSet<PathBuf>,
}

/// It blocks.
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
    let (mut files, mut names_left) = (Vec::new(), MOST_NAMES);
    let mut queue = VecDeque::from([root.path.clone()]);
    while let Some(folder) = queue.pop_front().filter(|_| names_left > 0) {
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
    is_manifest || !name.starts_with('.') && endings.iter().any(|ending| name.ends_with(ending))
}

fn may_hold_source(name: &str, language: Language) -> bool {
    let is_importable = match language {
        Language::Python => name.chars().all(|c| c.is_alphanumeric() || c == '_'),
        Language::JavaScript => !name.starts_with('.'),
    };
    is_importable && name != "node_modules"
}
