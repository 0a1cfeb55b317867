//! Finding a program's own source files, in folders that hold other things too.

use std::collections::{HashSet, VecDeque};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::sys::confine::plan::{CodeFolder, Language, Plan};

/// The search of one folder ends after this many names. It goes level by level, so what it misses
/// lies deepest.
const MOST_NAMES: usize = 50_000;

#[derive(Default)]
pub struct CodeFiles {
    pub files: Vec<PathBuf>,
    /// The device and inode of each folder that leads to one of them.
    pub folders: HashSet<(u64, u64)>,
}

pub fn find(plan: &Plan) -> CodeFiles {
    let (mut files, mut folders) = (Vec::new(), HashSet::new());
    for root in &plan.code {
        let found = search(root, plan);
        for file in &found {
            let parents = file.ancestors().skip(1);
            folders.extend(parents.take_while(|it| it.starts_with(&root.path)).map(Path::to_owned));
        }
        files.extend(found);
    }
    let folders = folders.iter().filter_map(|folder| folder.symlink_metadata().ok());
    CodeFiles { files, folders: folders.map(|folder| (folder.dev(), folder.ino())).collect() }
}

fn search(root: &CodeFolder, plan: &Plan) -> Vec<PathBuf> {
    let is_skipped = |folder: &PathBuf| {
        let mut settled = plan.hidden.iter().chain(&plan.read).chain(&plan.write);
        settled.any(|path| path == folder)
    };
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
