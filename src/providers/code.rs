//! Running the code that a model writes: each call is one block, saved in a folder and run there.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use rustix::fs::{AtFlags, Mode, OFlags, mkdirat, open, openat, unlinkat};
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::process::ChildStdout;

use super::process::{Running, Supervisor};
use super::workers::Launcher;
use crate::config::Launch;
use crate::protocol::{CodeOptions, Json, Output, Ran, Sandbox};
use crate::sandbox::{Confinement, Program, real_path};
use crate::sys;
use crate::tools::{Ending, Job, Runner, Task, invalid_argument, tool_failed};

pub struct CodeRunner {
    supervisor: Arc<Supervisor>,
    /// Starts Python in the folder, whose path had no link when the tool was registered.
    launch: Launch,
    confinement: Option<Arc<Confinement>>,
}

#[derive(Deserialize)]
struct Block {
    language: String,
    code: String,
    filename: Option<String>,
}

impl CodeRunner {
    /// The sandbox is widened to write to the folder.
    pub fn new(options: &CodeOptions, sandbox: &mut Option<Sandbox>, launcher: &Launcher) -> Self {
        let launch = Launch {
            argv: vec![launcher.interpreter.to_string_lossy().into()],
            cwd: real_path(options.work_dir.as_ref()),
            env: Default::default(),
        };
        let confinement = sandbox.as_mut().map(|sandbox| {
            if !sandbox.write.contains(&options.work_dir) {
                sandbox.write.insert(0, options.work_dir.clone());
            }
            let program = Program::Python { import_path: Vec::new() };
            launcher.supervisor.sandboxes.confine(sandbox, &launch, program)
        });
        Self { supervisor: Arc::clone(&launcher.supervisor), launch, confinement }
    }

    async fn execute(&self, job: Job<'_>) -> Result<Ending, Ending> {
        let name = job.tool.name();
        let invalid = |argument, problem| Ending::Failed(invalid_argument(name, argument, problem));
        let Block { language, code, filename } = serde_json::from_str(job.call.arguments.text())
            .map_err(|_| invalid("code", "must be given as text, with 'language'"))?;
        let program = match language.as_str() {
            "python" => Some(self.launch.argv[0].clone()),
            "bash" => Some("bash".to_owned()),
            "sh" | "shell" => Some("sh".to_owned()),
            "javascript" | "html" | "css" => None,
            _ => return Err(invalid("language", "must be python, bash or sh")),
        };
        let extension = if language == "python" { "py" } else { &language };
        let filename = filename.unwrap_or_else(|| {
            format!("tmp_code_{}.{extension}", hex::encode(Sha256::digest(&code)))
        });
        let names = plain_names(&filename)
            .ok_or_else(|| invalid("filename", "must be a path inside the working folder"))?;
        if job.task == Task::Validate {
            return Ok(Ending::Returned(Output::default()));
        }

        let file = self.launch.cwd.join(PathBuf::from_iter(&names)).to_string_lossy().into_owned();
        save(&self.launch.cwd, &names, &code).map_err(|error| {
            let message = format!("{file} could not be written: {error}");
            Ending::Failed(tool_failed(name, "SaveError", &message, None).ran(Ran::No))
        })?;
        let Some(program) = program else {
            return Ok(result(0, format!("Code saved to {file}\n")));
        };
        let launch = Launch { argv: vec![program, file], ..self.launch.clone() };
        let (running, stdout) =
            Running::start(&self.supervisor, &launch, self.confinement.as_deref(), job).await?;
        running.process.stderr.capture(self.supervisor.limits.output_bytes);
        Ok(running.process.attend(job, finish(&running, stdout, job)).await)
    }
}

/// A block that fails still has a result, from which the model learns what to mend.
async fn finish(running: &Running<'_>, stdout: ChildStdout, job: Job<'_>) -> Ending {
    let (exit, stdout) = match running.output(stdout, job).await {
        Ok(ended) => ended,
        Err(ending) => return ending,
    };
    let Some(stderr) = running.process.stderr.captured() else {
        return running.wrote_too_much(job);
    };
    let Some(status) = exit.status.filter(|_| exit.exceeded.is_none()) else {
        return Ending::Failed(exit.crashed(job.tool.name()));
    };
    let mut output = format!("{stderr}{stdout}");
    if !status.success()
        && let Some(explanation) = running.process.explain(&output)
    {
        output = format!("{}\n{explanation}\n", output.trim_end());
    }
    result(status.code().or(status.signal().map(|signal| -signal)).unwrap_or(1), output)
}

fn result(exit_code: i32, output: String) -> Ending {
    Ending::Returned(Output::of(Json::of(&json!({ "exitCode": exit_code, "output": output }))))
}

/// The parts of a relative path that has no `..`.
fn plain_names(path: &str) -> Option<Vec<&Path>> {
    let parts = Path::new(path).components().filter(|part| *part != Component::CurDir);
    let names = parts.map(|part| match part {
        Component::Normal(name) => Some(Path::new(name)),
        _ => None,
    });
    names.collect::<Option<Vec<_>>>().filter(|names| !names.is_empty())
}

/// Earlier code may have left links in the folder, or in its place, so none is followed, and no file is reused.
fn save(folder: &Path, names: &[&Path], code: &str) -> io::Result<()> {
    let (name, subfolders) = names.split_last().ok_or(io::ErrorKind::InvalidFilename)?;
    let as_folder = sys::ENTER_FOLDER | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let way = folder.iter().skip(1).map(Path::new).chain(subfolders.iter().copied());
    let mut folder = open("/", as_folder, Mode::empty())?;
    for subfolder in way {
        _ = mkdirat(&folder, subfolder, Mode::from_raw_mode(0o777));
        folder = openat(&folder, subfolder, as_folder, Mode::empty())?;
    }
    _ = unlinkat(&folder, *name, AtFlags::empty());
    let as_new = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    File::from(openat(&folder, *name, as_new, Mode::from_raw_mode(0o666))?)
        .write_all(code.as_bytes())
}

impl Runner for CodeRunner {
    fn provider(&self) -> &'static str {
        "code"
    }

    fn sandbox(&self) -> Option<&Sandbox> {
        self.confinement.as_ref().map(|confinement| &confinement.settings)
    }

    fn load(&self) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(async move {
            match &self.confinement {
                Some(confinement) => confinement.grants().await.map(drop),
                None => Ok(()),
            }
        })
    }

    fn run<'a>(&'a self, job: Job<'a>) -> BoxFuture<'a, Ending> {
        Box::pin(async move { self.execute(job).await.unwrap_or_else(|ending| ending) })
    }
}
