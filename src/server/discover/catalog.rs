//! Every method of the protocol: who sends it to whom, and the schemas of its types.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value};

use crate::protocol::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    HostToSidecar,
    SidecarToHost,
    WorkerToSidecar,
    SidecarToWorker,
}

pub struct MethodSpec {
    pub name: &'static str,
    pub route: Route,
    /// The schema of the params, as a reference into the definitions.
    pub params: Value,
    /// `None` for a notification.
    pub result: Option<Value>,
    /// The kinds of error that the method can give, beside [`COMMON_ERRORS`].
    pub errors: &'static [&'static str],
}

/// What any request to the sidecar can be answered with.
pub const COMMON_ERRORS: &[&str] = &[
    "parse_error",
    "invalid_request",
    "method_not_found",
    "invalid_params",
    "internal_error",
    "overloaded",
    "limit",
    "cancelled",
];

const CALL_ERRORS: &[&str] = &[
    "unknown_tool",
    "invalid_arguments",
    "denied",
    "approval_pending",
    "approval_expired",
    "unknown_approval",
    "timeout",
    "tool_failed",
    "crashed",
    "invalid_file",
    "store_failed",
    "outcome_unknown",
    "replay_mismatch",
];

const CONVERSATION_ERRORS: &[&str] = &["unknown_conversation", "store_failed"];

const RESPOND_ERRORS: &[&str] =
    &["unknown_approval", "approval_expired", "invalid_arguments", "denied", "store_failed"];

/// The language server's methods, which the published documents only name.
pub mod lsp {
    pub const REQUESTS: &[&str] = &[
        "textDocument/codeAction",
        "textDocument/completion",
        "textDocument/definition",
        "textDocument/hover",
        "workspace/executeCommand",
        "textDocument/codeLens",
        "textDocument/documentSymbol",
    ];
    pub const NOTIFICATIONS: &[&str] = &[
        "textDocument/didChange",
        "textDocument/didClose",
        "textDocument/didOpen",
        "window/workDoneProgress/cancel",
    ];
    pub const SENT_REQUESTS: &[&str] = &[
        "window/showMessageRequest",
        "window/workDoneProgress/create",
        "workspace/codeLens/refresh",
    ];
    pub const SENT_NOTIFICATIONS: &[&str] =
        &["textDocument/publishDiagnostics", "window/showMessage", "approval/listChanged"];
}

pub struct MethodCatalog {
    pub methods: Vec<MethodSpec>,
    /// A reference to the error that the sidecar sends.
    pub error: Value,
    /// A field may be optional when it is read and yet always be written, so each direction has its
    /// own generator.
    pub(super) read: SchemaGenerator,
    pub(super) written: SchemaGenerator,
    route: Route,
}

impl MethodCatalog {
    /// References point under `definitions_path`, a JSON pointer.
    pub fn new(definitions_path: &'static str) -> Self {
        let settings =
            SchemaSettings::draft07().with(|all| all.definitions_path = definitions_path.into());
        let mut written = settings.clone().for_serialize().into_generator();
        let error = written.subschema_for::<Error>().to_value();
        let read = settings.for_deserialize().into_generator();
        Self { methods: Vec::new(), error, read, written, route: Route::HostToSidecar }
            .request::<InitializeParams>(&[])
            .notification::<Initialized>()
            .request::<Discover>(&[])
            .request::<ListParams>(&["unknown_tool", "invalid_file"])
            .request::<CallParams>(CALL_ERRORS)
            .request::<ResumeParams>(CALL_ERRORS)
            .request::<RegisterParams>(&[])
            .request::<UnregisterParams>(&[])
            .request::<HooksRegisterParams>(&[])
            .request::<RespondParams>(RESPOND_ERRORS)
            .request::<ApprovalListParams>(&["store_failed"])
            .request::<WatchParams>(&["store_failed"])
            .request::<HoldParams>(CONVERSATION_ERRORS)
            .request::<AppendParams>(CONVERSATION_ERRORS)
            .request::<ReleaseParams>(&["store_failed"])
            .request::<LedgerQueryParams>(&["store_failed"])
            .request::<LoadParams>(&["invalid_file"])
            .request::<ReloadParams>(&["invalid_file"])
            .notification::<Subscribe>()
            .notification::<Progress>()
            .notification::<CancelRequest>()
            .request::<Shutdown>(&[])
            .notification::<Exit>()
            .on_route(Route::SidecarToHost)
            .request::<ExecuteParams>(&[])
            .request::<ValidateParams>(&[])
            .request::<BeforeParams>(&[])
            .request::<AfterParams>(&[])
            .notification::<ShownRequest>()
            .notification::<ApprovalResolved>()
            .notification::<ListChanged>()
            .notification::<LogRecord>()
            .notification::<SpanRecord>()
            .notification::<Progress>()
            .notification::<CancelRequest>()
            .on_route(Route::WorkerToSidecar)
            .request::<RegisterParams>(&[])
            .notification::<WorkerFailed>()
            .notification::<LogRecord>()
            .notification::<SpanRecord>()
            .notification::<Progress>()
            .on_route(Route::SidecarToWorker)
            .request::<ExecuteParams>(&[])
            .request::<ValidateParams>(&[])
    }

    pub fn on(&self, route: Route) -> impl Iterator<Item = &MethodSpec> {
        self.methods.iter().filter(move |method| method.route == route)
    }

    /// The schema of every type, by its name.
    pub fn definitions(&self) -> Map<String, Value> {
        let mut all = self.read.clone().take_definitions(true);
        all.extend(self.written.clone().take_definitions(true));
        all.sort_keys();
        all
    }

    /// Sets the route of the methods that are added next.
    fn on_route(self, route: Route) -> Self {
        Self { route, ..self }
    }

    /// The generators for the params and for the result.
    fn generators(&mut self) -> (&mut SchemaGenerator, &mut SchemaGenerator) {
        match self.route {
            Route::HostToSidecar | Route::WorkerToSidecar => (&mut self.read, &mut self.written),
            Route::SidecarToHost | Route::SidecarToWorker => (&mut self.written, &mut self.read),
        }
    }

    fn request<P>(mut self, errors: &'static [&'static str]) -> Self
    where
        P: Request<Result: JsonSchema> + JsonSchema,
    {
        let (params, result) = self.generators();
        let params = params.subschema_for::<P>().to_value();
        let result = Some(result.subschema_for::<P::Result>().to_value());
        self.methods.push(MethodSpec {
            name: P::METHOD,
            route: self.route,
            params,
            result,
            errors,
        });
        self
    }

    fn notification<P: Notification + JsonSchema>(mut self) -> Self {
        let params = self.generators().0.subschema_for::<P>().to_value();
        let route = self.route;
        self.methods.push(MethodSpec { name: P::METHOD, route, params, result: None, errors: &[] });
        self
    }
}

/// The definition that `reference` points to.
pub fn resolve<'a>(definitions: &'a Map<String, Value>, reference: &'a Value) -> &'a Value {
    let name = reference["$ref"].as_str().and_then(|path| path.rsplit('/').next());
    name.and_then(|name| definitions.get(name)).unwrap_or(reference)
}
