//! Rust functions as tools.

use std::any::{Any, type_name};
use std::fmt::{self, Display};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::protocol::{Call, Error, Issue, Output, Seconds, ToolDeclaration};
use crate::tools::{Ending, Job, Offer, Runner, invalid_arguments, tool_failed};

/// An async Rust function, to be served by [`run`](crate::run).
///
/// It runs inside the sidecar, on its one thread. A timeout or a cancel drops its future, and a
/// panic fails that call alone. Work that blocks belongs in `tokio::task::spawn_blocking`.
#[derive(Clone)]
pub struct Tool {
    declaration: ToolDeclaration,
    runner: Arc<dyn Runner>,
}

impl Tool {
    /// The schema of the arguments is that of `A`, doc comments included. The model reads the
    /// error's text.
    pub fn new<A, R, E, F>(
        name: impl Into<String>,
        description: impl Into<String>,
        function: impl Fn(A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        R: Serialize + 'static,
        E: Display + 'static,
        F: Future<Output = Result<R, E>> + Send + 'static,
    {
        let function = Arc::new(function);
        let call = move |call: &Call| -> BoxFuture<'static, Result<Output, Error>> {
            let function = Arc::clone(&function);
            let tool = call.tool.clone();
            let arguments = call.arguments.clone();
            Box::pin(async move {
                let arguments = serde_json::from_str(arguments.text()).map_err(|error| {
                    invalid_arguments(
                        &tool,
                        vec![Issue { path: String::new(), message: error.to_string() }],
                    )
                })?;
                let value = function(arguments).await.map_err(|error| {
                    tool_failed(&tool, short_name::<E>(), &error.to_string(), None)
                })?;
                let value = serde_json::value::to_raw_value(&value).map_err(|error| {
                    tool_failed(&tool, "InvalidResult", &error.to_string(), None)
                })?;
                Ok(Output::of(value.into()))
            })
        };
        let declaration = ToolDeclaration {
            name: name.into(),
            description: Some(description.into()),
            input_schema: schemars::schema_for!(A).to_value(),
            ..ToolDeclaration::default()
        };
        Self { declaration, runner: Arc::new(FunctionRunner(call)) }
    }

    /// Asks for approval before every call.
    #[must_use]
    pub fn confirm(mut self) -> Self {
        self.declaration.options.confirm = Some(true);
        self
    }

    /// Stops a call after this long, instead of 300 seconds. `sidecall.toml` sets the other
    /// options.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.declaration.options.timeout = Seconds::new(timeout.as_secs_f64());
        self
    }

    pub(super) fn offer(&self) -> Offer {
        (self.declaration.clone(), Arc::clone(&self.runner))
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool").field("name", &self.declaration.name).finish_non_exhaustive()
    }
}

struct FunctionRunner<F>(F);

impl<F> Runner for FunctionRunner<F>
where
    F: Fn(&Call) -> BoxFuture<'static, Result<Output, Error>> + Send + Sync,
{
    fn provider(&self) -> &'static str {
        "rust"
    }

    fn run<'a>(&'a self, job: Job<'a>) -> BoxFuture<'a, Ending> {
        Box::pin(async move {
            let running = AssertUnwindSafe(self.0(job.call)).catch_unwind();
            match job.stop.run_until_cancelled(running).await {
                Some(Ok(outcome)) => outcome.into(),
                Some(Err(panic)) => Ending::Failed(tool_failed(
                    &job.call.tool,
                    "Panic",
                    panic_message(&*panic),
                    None,
                )),
                None => Ending::Stopped,
            }
        })
    }
}

fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or_default()
}

/// An error type's name without its path or parameters. A type that is only text or a box says
/// nothing about the failure, so it is called "Error".
fn short_name<T>() -> &'static str {
    match type_name::<T>().split('<').next().and_then(|path| path.rsplit("::").next()) {
        None | Some("String" | "&str" | "Box") => "Error",
        Some(name) => name,
    }
}
