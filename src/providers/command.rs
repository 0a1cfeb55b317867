//! Programs as tools. There is no shell: a value fills one argument and nothing else.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::process::{OneCallProcess, ProcessExit, Supervisor};
use super::source::{Publisher, Source};
use crate::config::{CommandSource, Launch};
use crate::json::{self, Document};
use crate::protocol::{Error, ErrorKind, Issue, Json, Output, Sandbox, ToolDeclaration};
use crate::sandbox::{Confinement, ProgramKind};
use crate::sys;
use crate::tools::{Ending, Job, JobKind, Offer, Runner, invalid_arguments, tool_failed};

/// The `[[command]]` tables that share a sandbox. If that sandbox cannot be made, none of them is
/// served.
pub struct CommandTools {
    commands: Vec<Arc<CommandTool>>,
    publisher: Publisher,
}

impl CommandTools {
    pub fn new(
        sources: &[CommandSource],
        supervisor: &Arc<Supervisor>,
        publisher: Publisher,
    ) -> Self {
        let command = |source: &CommandSource| {
            let confine = |sandbox| {
                Confinement::new(&supervisor.sandboxes, sandbox, &source.launch, ProgramKind::Other)
            };
            let confinement = source.sandbox.as_ref().map(confine);
            Arc::new(CommandTool {
                source: source.clone(),
                supervisor: Arc::clone(supervisor),
                confinement,
            })
        };
        Self { commands: sources.iter().map(command).collect(), publisher }
    }
}

impl Source for CommandTools {
    fn load(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async move {
            for command in &self.commands {
                if let Some(confinement) = &command.confinement {
                    confinement.grants().await.map_err(|cause| command.not_served(&cause))?;
                }
            }
            self.publisher.publish(self.commands.iter().map(CommandTool::offer).collect());
            Ok(())
        })
    }
}

struct CommandTool {
    source: CommandSource,
    supervisor: Arc<Supervisor>,
    confinement: Option<Arc<Confinement>>,
}

impl Runner for CommandTool {
    fn provider(&self) -> &'static str {
        "command"
    }

    fn sandbox(&self) -> Option<&Sandbox> {
        self.source.sandbox.as_ref()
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
                Ok(_) if job.kind == JobKind::Validate => {
                    return Ending::Returned(Output::default());
                }
                Ok(argv) => argv,
            };
            let mut launch = Launch { argv, ..self.source.launch.clone() };
            let key = job.idempotency_key.unwrap_or(&job.call.invocation_id);
            launch.env.insert("SIDECALL_IDEMPOTENCY_KEY".to_owned(), key.to_owned());
            self.execute(&launch, job).await
        })
    }
}

impl CommandTool {
    fn offer(self: &Arc<Self>) -> Offer {
        let source = &self.source;
        let declaration = ToolDeclaration {
            name: source.name.clone(),
            description: Some(source.description.clone()),
            input_schema: source.input_schema.clone(),
            validates: Some(true),
            digest: Some(json::digest(&source.launch.identity())),
            location: source.location.clone(),
            ..ToolDeclaration::default()
        };
        (declaration, Arc::clone(self) as _)
    }

    fn not_served(&self, cause: &str) -> Error {
        let (file, line) = self.source.location.clone().map(|it| (it.file, it.line)).unzip();
        let message = format!("The command '{}' cannot be served: {cause}.", self.source.name);
        ErrorKind::InvalidFile { file, line, column: None }.error(message)
    }

    async fn argv(&self, arguments: Json) -> Result<Vec<String>, Vec<Issue>> {
        let template = self.source.template.clone();
        let bytes = arguments.text().len();
        sys::compute(bytes, move || template.fill(Document::parse(arguments.text()).root())).await
    }

    async fn execute(&self, launch: &Launch, job: Job<'_>) -> Ending {
        let spawn = self.supervisor.spawn(launch, self.confinement.as_deref());
        let started = OneCallProcess::start(&self.supervisor, job, &launch.argv[0], spawn);
        let (running, stdin, stdout) = match started.await {
            Ok(started) => started,
            Err(ending) => return ending,
        };
        drop(stdin);
        let finished = async {
            match running.output(stdout, job).await {
                Ok((exit, stdout)) => outcome(&self.source.name, exit, &stdout).into(),
                Err(ending) => ending,
            }
        };
        running.process.watch_call(job, finished).await
    }
}

fn outcome(tool: &str, exit: &ProcessExit, stdout: &str) -> Result<Output, Error> {
    match exit.status_within_bounds().and_then(|status| status.code()) {
        Some(0) => Ok(Output::of(Json::of(&stdout))),
        Some(_) => {
            // Test runners and linters say what is wrong on stdout.
            let printed = [exit.stderr.trim(), stdout.trim()].join("\n");
            let message = format!("it {}.\n{}", exit.cause(), printed.trim());
            Err(tool_failed(tool, "ExitStatus", message.trim_end(), None))
        }
        None => Err(exit.crashed(tool)),
    }
}
