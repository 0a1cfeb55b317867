//! Programs as tools. There is no shell: a value fills one argument and nothing else.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::io::AsyncReadExt;
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::process::{DRAIN_WAIT, Exit, Supervisor};
use crate::config::{CommandSource, Launch};
use crate::json::{self, Document};
use crate::protocol::{Error, ErrorKind, Issue, Json, Output, Ran, ToolDeclaration};
use crate::sys;
use crate::tools::{Ending, Job, Offer, Runner, Task, invalid_arguments, tool_failed};

/// How many commands run at once, of all tools together. The others wait, under their timeout.
const MOST_RUNNING: usize = 64;

pub(super) fn offers(sources: &[CommandSource], supervisor: &Arc<Supervisor>) -> Vec<Offer> {
    let slots = Arc::new(Semaphore::new(MOST_RUNNING));
    let offer = |source: &CommandSource| -> Offer {
        let declaration = ToolDeclaration {
            name: source.name.clone(),
            description: Some(source.description.clone()),
            input_schema: source.input_schema.clone(),
            validates: Some(true),
            digest: Some(json::digest(&source.launch.identity())),
            location: source.location.clone(),
            ..ToolDeclaration::default()
        };
        let (supervisor, slots) = (Arc::clone(supervisor), Arc::clone(&slots));
        (declaration, Arc::new(Command { source: source.clone(), supervisor, slots }))
    };
    sources.iter().map(offer).collect()
}

struct Command {
    source: CommandSource,
    supervisor: Arc<Supervisor>,
    slots: Arc<Semaphore>,
}

impl Runner for Command {
    fn provider(&self) -> &'static str {
        "command"
    }

    fn takes_every_default(&self) -> bool {
        true
    }

    fn run<'a>(&'a self, job: Job<'a>) -> BoxFuture<'a, Ending> {
        Box::pin(async move {
            let arguments = match job.with_defaults().await {
                Ok(arguments) => arguments,
                Err(error) => return Ending::Failed(error),
            };
            let argv = match self.argv(arguments).await {
                Err(issues) => return Ending::Failed(invalid_arguments(&self.source.name, issues)),
                Ok(_) if job.task == Task::Validate => return Ending::Returned(Output::default()),
                Ok(argv) => argv,
            };
            let turn =
                async { (self.slots.acquire().await, self.supervisor.host_has_room().await) };
            match job.stop.run_until_cancelled(turn).await {
                Some(_slot) if !job.stop.is_cancelled() => {
                    let mut launch = Launch { argv, ..self.source.launch.clone() };
                    let key = job.idempotency_key.unwrap_or(&job.call.invocation_id);
                    launch.env.insert("SIDECALL_IDEMPOTENCY_KEY".to_owned(), key.to_owned());
                    self.execute(&launch, job).await
                }
                _ => Ending::NeverStarted,
            }
        })
    }
}

impl Command {
    async fn argv(&self, arguments: Json) -> Result<Vec<String>, Vec<Issue>> {
        let (template, bytes) = (self.source.template.clone(), arguments.text().len());
        sys::compute(bytes, move || template.fill(Document::parse(arguments.text()).root())).await
    }

    async fn execute(&self, launch: &Launch, job: Job<'_>) -> Ending {
        let name = &self.source.name;
        let (process, stdin, stdout) = match self.supervisor.spawn(launch) {
            Ok(spawned) => spawned,
            Err(error) => {
                let message = format!("{} could not be started: {error}", launch.argv[0]);
                return Ending::Failed(
                    tool_failed(name, "SpawnError", &message, None).ran(Ran::No),
                );
            }
        };
        drop(stdin);
        process.stderr.mask(job.secrets);

        let max = self.supervisor.limits.output_bytes;
        let (mut output, mut stdout) = (Vec::new(), stdout.take((max as u64).saturating_add(1)));
        let outlived = async {
            process.exited().await;
            sleep(DRAIN_WAIT).await;
        };
        tokio::select! {
            biased;
            () = job.stop.cancelled() => return process.stop().await.stopped(),
            _ = stdout.read_to_end(&mut output) => {}
            () = outlived => {}
        }
        if output.len() > max {
            process.stop().await;
            let message = format!(
                "Tool '{name}' was stopped: it wrote more than {max} bytes (limits.output_bytes). Ask for less."
            );
            return Ending::Failed(
                ErrorKind::limit("output_bytes", max).error(message).ran(Ran::Yes),
            );
        }
        match job.stop.run_until_cancelled(process.exited()).await {
            Some(exit) => outcome(name, exit, &String::from_utf8_lossy(&output)).into(),
            None => process.stop().await.stopped(),
        }
    }
}

fn outcome(tool: &str, exit: &Exit, stdout: &str) -> Result<Output, Error> {
    match exit.status.and_then(|status| status.code()) {
        Some(0) => Ok(Output::of(Json::of(&stdout))),
        Some(_) => {
            // Test runners and linters say what is wrong on stdout.
            let said = [exit.stderr.trim(), stdout.trim()].join("\n");
            let message = format!("it {}.\n{}", exit.cause(), said.trim());
            Err(tool_failed(tool, "ExitStatus", message.trim_end(), None))
        }
        None => Err(exit.crashed(tool)),
    }
}
