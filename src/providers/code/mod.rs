//! Running the code that a model writes: each call is one block, saved in a folder and run there.

mod saving;
mod shells;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::io::AsyncWriteExt;
use tokio::process::ChildStdout;

use self::saving::{plain_components, save};
use self::shells::Shells;
use super::errors::spawn_failed;
use super::process::{OneCallProcess, Supervisor};
use super::workers::Launcher;
use crate::config::Launch;
use crate::protocol::{CodeOptions, Json, Output, Ran, Sandbox};
use crate::sandbox::{Confinement, ProgramKind, real_path};
use crate::tools::{Ending, Job, JobKind, Runner, invalid_argument, tool_failed};

pub struct CodeRunner {
    supervisor: Arc<Supervisor>,
    /// The launch of Python in the working folder. That folder's path had no link in it when the
    /// tool was registered.
    launch: Launch,
    confinement: Option<Arc<Confinement>>,
    shells: Shells,
}

#[derive(Deserialize)]
struct CodeBlock {
    language: String,
    code: String,
    filename: Option<String>,
}

impl CodeRunner {
    /// Adds the working folder to the paths that `sandbox` may write to.
    pub fn new(options: &CodeOptions, sandbox: &mut Option<Sandbox>, launcher: &Launcher) -> Self {
        let launch = Launch {
            argv: vec![launcher.interpreter.to_string_lossy().into()],
            cwd: real_path(options.work_dir.as_ref()),
            ..Launch::default()
        };
        let mut confinement = None;
        if let Some(sandbox) = sandbox {
            if !sandbox.write.contains(&options.work_dir) {
                sandbox.write.insert(0, options.work_dir.clone());
            }
            let program = ProgramKind::Python { import_path: Vec::new() };
            confinement =
                Some(Confinement::new(&launcher.supervisor.sandboxes, sandbox, &launch, program));
        }
        let shells = Shells::new(&launcher.supervisor, &launch, confinement.clone());
        Self { supervisor: Arc::clone(&launcher.supervisor), launch, confinement, shells }
    }

    async fn execute(&self, job: Job<'_>) -> Result<Ending, Ending> {
        let name = job.tool.name();
        let invalid = |argument, problem| Ending::Failed(invalid_argument(name, argument, problem));
        let CodeBlock { language, code, filename } =
            serde_json::from_str(job.call.arguments.text())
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
        let names = plain_components(&filename)
            .ok_or_else(|| invalid("filename", "must be a path inside the working folder"))?;
        if job.kind == JobKind::Validate {
            return Ok(Ending::Returned(Output::default()));
        }

        let file = self.launch.cwd.join(PathBuf::from_iter(&names)).to_string_lossy().into_owned();
        save(&self.launch.cwd, &names, &code).map_err(|error| {
            let message = format!("{file} could not be written: {error}");
            Ending::Failed(tool_failed(name, "SaveError", &message, None).ran(Ran::No))
        })?;
        let Some(program) = program else {
            return Ok(block_result(0, format!("Code saved to {file}\n")));
        };
        let line = self
            .shell_line(vec![program.clone(), file])
            .await
            .map_err(|error| Ending::Failed(spawn_failed(name, &error.to_string())))?;
        let (running, mut stdin, stdout) =
            OneCallProcess::start(&self.supervisor, job, &program, self.shells.take()).await?;
        running.process.stderr.capture(self.supervisor.limits.output_bytes);
        // If the shell has ended, its exit tells why.
        _ = stdin.write_all(line.as_bytes()).await;
        Ok(running.process.watch_call(job, finish(&running, stdout, job)).await)
    }

    /// The line that turns a shell into `argv`, with no input.
    async fn shell_line(&self, mut argv: Vec<String>) -> io::Result<String> {
        if let Some(confinement) = &self.confinement {
            argv = confinement.grants().await.map_err(io::Error::other)?.command_line(&argv);
        }
        let words = shlex::try_join(argv.iter().map(String::as_str)).map_err(io::Error::other)?;
        Ok(format!("exec {words} </dev/null\n"))
    }
}

/// Waits for a block's program. A block that fails still has a result, from which the model learns
/// what to mend.
async fn finish(running: &OneCallProcess<'_>, stdout: ChildStdout, job: Job<'_>) -> Ending {
    let (exit, stdout) = match running.output(stdout, job).await {
        Ok(ended) => ended,
        Err(ending) => return ending,
    };
    let Some(stderr) = running.process.stderr.captured() else {
        return running.wrote_too_much(job);
    };
    let Some(status) = exit.status_within_bounds() else {
        return Ending::Failed(exit.crashed(job.tool.name()));
    };
    let mut output = format!("{stderr}{stdout}");
    if !status.success()
        && let Some(explanation) = running.process.explain(&output)
    {
        output = format!("{}\n{explanation}\n", output.trim_end());
    }
    let negated_signal = status.signal().map(|signal| -signal);
    block_result(status.code().or(negated_signal).unwrap_or(1), output)
}

fn block_result(exit_code: i32, output: String) -> Ending {
    Ending::Returned(Output::of(Json::of(&json!({ "exitCode": exit_code, "output": output }))))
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
