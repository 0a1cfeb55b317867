//! What a sandbox grants: its settings as real paths, together with what its program needs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use super::code_files::{self, CodeFolder};
use super::environment;
use super::granted_files::GrantedFiles;
use super::paths::{is_within, leads_through, leaves_by_a_link, overlapping, real_path};
use super::program::{ProgramKind, ProgramNeeds};
use super::python::PythonInstall;
use super::sandboxes::Sandboxes;
use super::system;
use crate::config::{HostPattern, Launch, sandbox_problems};
use crate::protocol::{Network, Sandbox};
use crate::sys;
use crate::sys::confine::{NetworkAccess, SandboxPlan};

pub struct Grants {
    pub settings: Sandbox,
    python: Option<Arc<PythonInstall>>,
    pub(super) hosts: Vec<HostPattern>,
    /// The plan without the command line, its folder, its variables and its code, which are added
    /// at each start.
    plan: SandboxPlan,
    /// The real paths of `read` and `write`.
    named: Vec<PathBuf>,
    code: Vec<CodeFolder>,
    state_folders: Vec<PathBuf>,
    /// The program as the user named it.
    named_program: String,
    /// The words that take its place in a command line.
    real_program: Vec<PathBuf>,
}

impl Grants {
    pub(super) async fn resolve(
        settings: &Sandbox,
        launch: &Launch,
        program: &ProgramKind,
        sandboxes: &Sandboxes,
    ) -> Result<Self, String> {
        if let Some((_, problem)) = sandbox_problems(settings).into_iter().next() {
            return Err(problem);
        }
        let (network, hosts) = match &settings.network {
            Network::All(true) => (NetworkAccess::Everything, Vec::new()),
            Network::Hosts(hosts) if !hosts.is_empty() => (
                NetworkAccess::Proxy,
                hosts.iter().map(|host| host.parse()).collect::<Result<_, _>>()?,
            ),
            Network::All(false) | Network::Hosts(_) => (NetworkAccess::Nothing, Vec::new()),
        };
        let mut plan = SandboxPlan {
            landlock: sandboxes.support.check(network).await?,
            network,
            memory: settings.memory.map(|size| size.0),
            processes: settings.processes.map(u32::from),
            file_size: settings.file_size.map(|size| size.0),
            ..SandboxPlan::default()
        };
        let state_folders: Vec<_> =
            sandboxes.state_folders.iter().map(|it| real_path(it)).collect();
        add_settings(&mut plan, settings, &state_folders)?;
        let named = [&plan.read[..], &plan.write].concat();
        let is_writable = |path: &Path| leads_through(path, &plan.write);
        let needs = ProgramNeeds::of(program, launch, &sandboxes.interpreters, is_writable).await?;
        add_needs(&mut plan, &needs, &state_folders)?;
        let code = code_folders(&plan, &needs, &state_folders);
        Ok(Self {
            settings: settings.clone(),
            python: needs.python,
            hosts,
            plan,
            named,
            code,
            state_folders,
            named_program: launch.argv.first().cloned().unwrap_or_default(),
            real_program: needs.command,
        })
    }

    /// The plan for one start. The code is searched for each time, because an editor saves a file
    /// by replacing it.
    pub async fn plan(
        self: &Arc<Self>,
        launch: &Launch,
    ) -> io::Result<(SandboxPlan, GrantedFiles)> {
        let argv = self.command_line(&launch.argv);
        let python = self.python.as_deref();
        let env = environment::of(&self.settings, launch, python, |folder| self.reads(folder));
        let mut plan = SandboxPlan { argv, cwd: launch.cwd.clone(), env, ..self.plan.clone() };
        let grants = Arc::clone(self);
        let with_code = sys::try_offload(move || {
            let decided = [&grants.state_folders, &plan.read, &plan.write];
            let is_decided = |folder: &PathBuf| decided.iter().any(|paths| paths.contains(folder));
            let code = code_files::find(&grants.code, is_decided);
            plan.list.extend(code.folders);
            let granted = GrantedFiles::record(&grants.named, &plan.list);
            plan.read.extend(code.files);
            (plan, granted)
        });
        Ok(with_code.await?)
    }

    /// `argv` with the program's real file, in place of a shim that the sandbox could not run.
    pub fn command_line(&self, argv: &[String]) -> Vec<String> {
        let mut argv = argv.to_vec();
        if argv.first() == Some(&self.named_program) && !self.real_program.is_empty() {
            let words = self.real_program.iter().map(|word| word.to_string_lossy().into_owned());
            argv.splice(..1, words);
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
    plan: &mut SandboxPlan,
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
            return Err(refusal(&state_refusal(state)));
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

fn add_needs(
    plan: &mut SandboxPlan,
    needs: &ProgramNeeds,
    state_folders: &[PathBuf],
) -> Result<(), String> {
    let own = needs.own.iter().filter(|path| !leaves_by_a_link(path, &plan.write));
    for path in system::paths().chain(needs.installed.iter().chain(own).cloned()) {
        let Ok(real) = path.canonicalize() else { continue };
        if let Some(state) = overlapping(&real, state_folders) {
            let cause = state_refusal(state);
            return Err(format!("its sandbox would have to read {}, but {cause}", real.display()));
        }
        if !is_within(&real, &plan.read) {
            plan.read.push(real);
        }
    }
    Ok(())
}

/// The program's folders of code that no grant covers as a whole.
fn code_folders(
    plan: &SandboxPlan,
    needs: &ProgramNeeds,
    state_folders: &[PathBuf],
) -> Vec<CodeFolder> {
    let mut folders = Vec::new();
    for folder in needs.code.iter().filter(|it| !leaves_by_a_link(&it.path, &plan.write)) {
        let Ok(path) = folder.path.canonicalize() else { continue };
        let is_decided =
            [&plan.read, &plan.write, state_folders].iter().any(|it| is_within(&path, it));
        let folder = CodeFolder { path, language: folder.language };
        if !is_decided && !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders
}

fn state_refusal(state: &Path) -> String {
    format!(
        "that would reach the state in {}, where a tool could approve its own calls. Grant a \
         smaller folder, or keep the state elsewhere",
        state.display()
    )
}
