//! A sandbox's settings as real paths, together with what its program needs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use super::code_files::{self, CodeFolder};
use super::program::{Needs, Python};
use super::{Confinement, GrantedFiles, system, variables};
use crate::config::{HostPattern, Launch, sandbox_problems};
use crate::protocol::{Network, Sandbox};
use crate::sys::confine::{Plan, Reach};

pub struct Grants {
    pub settings: Sandbox,
    pub(super) python: Option<Arc<Python>>,
    pub(super) hosts: Vec<HostPattern>,
    /// All but the command line, its folder, its variables and its code.
    plan: Plan,
    /// The real paths of `read` and `write`.
    named: Vec<PathBuf>,
    code: Vec<CodeFolder>,
    state_folders: Vec<PathBuf>,
    /// The program as the user named it, and the words that take that one's place.
    command: (String, Vec<PathBuf>),
}

impl Grants {
    pub(super) async fn resolve(confinement: &Confinement) -> Result<Self, String> {
        let Confinement { settings, launch, program, sandboxes, .. } = confinement;
        if let Some((_, problem)) = sandbox_problems(settings).into_iter().next() {
            return Err(problem);
        }
        let (network, hosts) = match &settings.network {
            Network::All(true) => (Reach::Everything, Vec::new()),
            Network::Hosts(hosts) if !hosts.is_empty() => {
                (Reach::Proxy, hosts.iter().map(|host| host.parse()).collect::<Result<_, _>>()?)
            }
            Network::All(false) | Network::Hosts(_) => (Reach::Nothing, Vec::new()),
        };
        let mut plan = Plan {
            landlock: sandboxes.support.check(network).await?,
            network,
            memory: settings.memory.map(|size| size.0),
            processes: settings.processes.map(u32::from),
            file_size: settings.file_size.map(|size| size.0),
            ..Plan::default()
        };
        let state_folders: Vec<_> =
            sandboxes.state_folders.iter().map(|it| real_path(it)).collect();
        add_settings(&mut plan, settings, &state_folders)?;
        let named = [&plan.read[..], &plan.write].concat();
        let is_writable = |path: &Path| leads_through(path, &plan.write);
        let needs = Needs::of(program, launch, &sandboxes.interpreters, is_writable).await?;
        add_needs(&mut plan, &needs, &state_folders)?;
        let code = code_folders(&plan, &needs, &state_folders);
        let command = (launch.argv.first().cloned().unwrap_or_default(), needs.command);
        Ok(Self {
            settings: settings.clone(),
            python: needs.python,
            hosts,
            plan,
            named,
            code,
            state_folders,
            command,
        })
    }

    /// The code is searched for at each start, as an editor saves a file by replacing it.
    pub async fn plan(self: &Arc<Self>, launch: &Launch) -> io::Result<(Plan, GrantedFiles)> {
        let (argv, env) = (self.command_line(&launch.argv), variables::of(self, launch));
        let mut plan = Plan { argv, cwd: launch.cwd.clone(), env, ..self.plan.clone() };
        let grants = Arc::clone(self);
        let with_code = tokio::task::spawn_blocking(move || {
            let settled = [&grants.state_folders, &plan.read, &plan.write];
            let code =
                code_files::find(&grants.code, |it| settled.iter().any(|all| all.contains(it)));
            plan.list.extend(code.folders);
            let granted = GrantedFiles::note(&grants.named, &plan.list);
            plan.read.extend(code.files);
            (plan, granted)
        });
        Ok(with_code.await?)
    }

    /// With the program's real file, and not a shim that the sandbox could not run.
    pub fn command_line(&self, argv: &[String]) -> Vec<String> {
        let (mut argv, (named, words)) = (argv.to_vec(), &self.command);
        if argv.first() == Some(named) && !words.is_empty() {
            argv.splice(..1, words.iter().map(|word| word.to_string_lossy().into_owned()));
        }
        argv
    }

    /// Whether all of a real path may be read. It is false for a file that is granted as code.
    pub(super) fn reads(&self, path: &Path) -> bool {
        is_within(path, &self.plan.read) || self.writes(path)
    }

    pub(super) fn writes(&self, path: &Path) -> bool {
        is_within(path, &self.plan.write)
    }

    pub(super) fn is_state(&self, path: &Path) -> bool {
        is_within(path, &self.state_folders)
    }
}

fn add_settings(
    plan: &mut Plan,
    settings: &Sandbox,
    state_folders: &[PathBuf],
) -> Result<(), String> {
    let writes = settings.write.iter().map(|path| ("write", Path::new(path)));
    let grants: Vec<_> =
        writes.chain(settings.read.iter().map(|it| ("read", it.as_ref()))).collect();
    let writable: Vec<_> = settings.write.iter().map(|path| real_path(path.as_ref())).collect();
    for &(key, path) in &grants {
        let refusal = |cause: &str| format!("its sandbox cannot {key} {}: {cause}", path.display());
        let real = real_path(path);
        if let Some(state) = overlapping(&real, state_folders) {
            return Err(refusal(&state_is_out_of_reach(state)));
        }
        if leaves_by_a_link(path, &writable) {
            let advice =
                "a link in a folder that it can change leads elsewhere. Name the real place";
            return Err(refusal(advice));
        }
    }
    for (key, path) in grants {
        let failed =
            |error: io::Error| format!("its sandbox cannot {key} {}: {error}", path.display());
        if key == "write" && !path.exists() {
            fs::create_dir_all(path).map_err(failed)?;
        }
        let granted = if key == "write" { &mut plan.write } else { &mut plan.read };
        granted.push(path.canonicalize().map_err(failed)?);
    }
    Ok(())
}

fn add_needs(plan: &mut Plan, needs: &Needs, state_folders: &[PathBuf]) -> Result<(), String> {
    let own = needs.own.iter().filter(|path| !leaves_by_a_link(path, &plan.write));
    for path in system::paths().chain(needs.installed.iter().chain(own).cloned()) {
        let Ok(real) = path.canonicalize() else { continue };
        if let Some(state) = overlapping(&real, state_folders) {
            let cause = state_is_out_of_reach(state);
            return Err(format!("its sandbox would have to read {}, but {cause}", real.display()));
        }
        if !is_within(&real, &plan.read) {
            plan.read.push(real);
        }
    }
    Ok(())
}

/// Those that no grant covers as a whole.
fn code_folders(plan: &Plan, needs: &Needs, state_folders: &[PathBuf]) -> Vec<CodeFolder> {
    let mut folders = Vec::new();
    for folder in needs.code.iter().filter(|it| !leaves_by_a_link(&it.path, &plan.write)) {
        let Ok(path) = folder.path.canonicalize() else { continue };
        let is_settled =
            [&plan.read, &plan.write, state_folders].iter().any(|it| is_within(&path, it));
        let folder = CodeFolder { path, language: folder.language };
        if !is_settled && !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders
}

fn state_is_out_of_reach(state: &Path) -> String {
    format!(
        "that would reach the state in {}, where a tool could approve its own calls. Grant a \
         smaller folder, or keep the state elsewhere",
        state.display()
    )
}

fn overlapping<'a>(path: &Path, others: &'a [PathBuf]) -> Option<&'a PathBuf> {
    others.iter().find(|other| other.starts_with(path) || path.starts_with(other))
}

fn is_within(path: &Path, roots: &[PathBuf]) -> bool {
    roots.iter().any(|root| path.starts_with(root))
}

/// Whether the path, or a folder on the way to it, lies within one of `roots`.
fn leads_through(path: &Path, roots: &[PathBuf]) -> bool {
    path.ancestors().any(|part| is_within(&real_path(part), roots))
}

/// A sandboxed process can plant such a link, to be granted more at the next start.
fn leaves_by_a_link(path: &Path, writable: &[PathBuf]) -> bool {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let real = real_path(&path);
    let links = path.ancestors().filter(|part| part.is_symlink());
    links.filter_map(Path::parent).map(real_path).any(|holder| {
        let mut around = writable.iter().filter(|root| holder.starts_with(root)).peekable();
        around.peek().is_some() && !around.any(|root| real.starts_with(root))
    })
}

/// The path without links, as far as it exists.
pub fn real_path(path: &Path) -> PathBuf {
    let mut real = PathBuf::new();
    for part in std::path::absolute(path).unwrap_or_else(|_| path.to_owned()).components() {
        if part == std::path::Component::ParentDir {
            real.pop();
        } else {
            real.push(part);
            real = real.canonicalize().unwrap_or(real);
        }
    }
    real
}
