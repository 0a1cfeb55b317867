//! A method table on jsonrpsee, in which a handler takes its method's own types. Large params are
//! read, and large responses are written, on another thread.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jsonrpsee::types::{ErrorObject, ErrorObjectOwned, Id, Params};
use jsonrpsee::{ConnectionId, Extensions, MethodCallback, RpcModule};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::DropGuard;

use super::requests::OpenRequest;
use crate::config::Limits;
use crate::protocol::{Error, ErrorKind, Notification, Request, RequestId};
use crate::rpc::{self, Payload, parse_params};
use crate::suggest::did_you_mean;
use crate::sys;

/// Parses a notification's params, perhaps on another thread, and gives what is left to do on the
/// runtime's.
type NotificationHandler =
    Arc<dyn Fn(&str) -> Result<Box<dyn FnOnce() + Send>, Error> + Send + Sync>;

pub struct MethodTable {
    requests: RpcModule<()>,
    /// jsonrpsee has no notifications.
    notifications: HashMap<&'static str, NotificationHandler>,
    limits: Limits,
}

/// Adds the methods whose handlers share one state.
pub struct Methods<'a, S> {
    table: &'a mut MethodTable,
    state: &'a Arc<S>,
}

/// One request, carried among jsonrpsee's extensions. jsonrpsee would copy the params and write the
/// response on the runtime's thread, so those go through here instead when they may be large.
struct RequestSlot {
    request: OpenRequest,
    params: Mutex<Option<(Payload, Option<DropGuard>)>>,
    /// A response that takes the place of jsonrpsee's.
    response: Mutex<Option<Vec<u8>>>,
}

impl<S: Send + Sync + 'static> Methods<'_, S> {
    pub fn request<P, F>(self, handler: fn(Arc<S>, P, OpenRequest) -> F) -> Self
    where
        P: Request<Result: Serialize + Clone + Send> + DeserializeOwned + Send + 'static,
        F: Future<Output = Result<P::Result, Error>> + Send + 'static,
    {
        self.request_named(P::METHOD, handler)
    }

    /// Adds a request of another protocol, such as LSP.
    pub fn request_named<P, R, F>(
        self,
        method: &'static str,
        handler: fn(Arc<S>, P, OpenRequest) -> F,
    ) -> Self
    where
        P: DeserializeOwned + Send + 'static,
        R: Serialize + Clone + Send + 'static,
        F: Future<Output = Result<R, Error>> + Send + 'static,
    {
        self.request_prepared(method, |_, params| Ok(params), handler)
    }

    /// `prepare` does the work that grows with the params, on the thread that has read them, and
    /// before any later request starts.
    pub fn request_prepared<P, T, R, F>(
        self,
        method: &'static str,
        prepare: fn(&S, P) -> Result<T, Error>,
        handler: fn(Arc<S>, T, OpenRequest) -> F,
    ) -> Self
    where
        P: DeserializeOwned + 'static,
        T: Send + 'static,
        R: Serialize + Clone + Send + 'static,
        F: Future<Output = Result<R, Error>> + Send + 'static,
    {
        let state = Arc::clone(self.state);
        let limits = Arc::new(self.table.limits);
        let callback = move |_: Params<'static>, _, mut extensions: Extensions| {
            let state = Arc::clone(&state);
            let limits = Arc::clone(&limits);
            let slot: Arc<RequestSlot> = extensions.remove().expect("`call` has put it there");
            async move {
                let shared = Arc::clone(&state);
                let read = move |text: &str| prepare(&shared, parse_params(method, text, &limits)?);
                match slot.params(read).await {
                    Ok(params) => slot.respond(handler(state, params, slot.request.clone())).await,
                    Err(error) => slot.respond(std::future::ready(Err(error))).await,
                }
            }
        };
        let requests = &mut self.table.requests;
        requests.register_async_method(method, callback).expect("a method is listed once");
        self
    }

    pub fn notification<P: Notification + DeserializeOwned + Send + 'static>(
        self,
        handler: fn(&Arc<S>, P),
    ) -> Self {
        self.notification_named(P::METHOD, handler)
    }

    /// Adds a notification of another protocol, such as LSP.
    pub fn notification_named<P: DeserializeOwned + Send + 'static>(
        self,
        method: &'static str,
        handler: fn(&Arc<S>, P),
    ) -> Self {
        self.notification_prepared(method, |_, params| params, handler)
    }

    /// `prepare` does the work that grows with the params, on the thread that has read them.
    pub fn notification_prepared<P: DeserializeOwned + 'static, T: Send + 'static>(
        self,
        method: &'static str,
        prepare: fn(&S, P) -> T,
        handler: fn(&Arc<S>, T),
    ) -> Self {
        let state = Arc::clone(self.state);
        let limits = self.table.limits;
        let callback: NotificationHandler = Arc::new(move |params| {
            let prepared = prepare(&state, parse_params(method, params, &limits)?);
            let state = Arc::clone(&state);
            Ok(Box::new(move || handler(&state, prepared)))
        });
        self.table.notifications.insert(method, callback);
        self
    }
}

impl RequestSlot {
    async fn params<P: Send + 'static>(&self, read: impl FnOnce(&str) -> P + Send + 'static) -> P {
        let (params, _until_read) = self.params.lock().take().expect("params are read once");
        sys::compute(params.size(), move || read(params.text())).await
    }

    /// Awaits the handler, and gives what jsonrpsee should write. That is `None` if the response is
    /// written here.
    async fn respond<R: Serialize + Send + 'static>(
        &self,
        handling: impl Future<Output = Result<R, Error>>,
    ) -> Result<Option<R>, ErrorObjectOwned> {
        let mut handling = pin!(handling);
        let (outcome, has_waited) = match handling.as_mut().now_or_never() {
            Some(outcome) => (outcome, false),
            None => (handling.await, true),
        };
        let id = &self.request.id;
        let size = rpc::size_for_compute(&outcome);
        let is_unsupported_id = matches!(id, Some(RequestId::Number(number)) if !number.is_u64());
        if !is_unsupported_id && !sys::is_large(size) {
            return outcome
                .map(Some)
                .map_err(|error| ErrorObject::owned(error.code, error.message, Some(error.data)));
        }
        let id = id.clone();
        let write = move || rpc::response(id.as_ref(), outcome.as_ref());
        // A response that was ready without waiting is written inline. It must join the backlog
        // before the next request is admitted, or a flood of `tools/list` would take memory without
        // bound.
        let response = if has_waited { sys::compute(size, write).await } else { write() };
        *self.response.lock() = Some(response);
        Ok(None)
    }
}

impl MethodTable {
    pub fn new(limits: Limits) -> Self {
        Self { requests: RpcModule::new(()), notifications: HashMap::new(), limits }
    }

    pub fn with<'a, S>(&'a mut self, state: &'a Arc<S>) -> Methods<'a, S> {
        Methods { table: self, state }
    }

    pub fn request_names(&self) -> impl Iterator<Item = &'static str> {
        self.requests.method_names()
    }

    #[cfg(test)]
    pub fn notification_names(&self) -> impl Iterator<Item = &'static str> {
        self.notifications.keys().copied()
    }

    /// The future of a request's whole response. `until_read` is dropped once the params are
    /// parsed.
    pub fn call(
        &self,
        method: &str,
        params: Payload,
        request: OpenRequest,
        until_read: Option<DropGuard>,
    ) -> Result<BoxFuture<'static, Vec<u8>>, Error> {
        let Some(MethodCallback::Async(callback)) = self.requests.method(method) else {
            let advice = if self.notifications.contains_key(method) {
                " It is a notification: send it without an id.".to_owned()
            } else {
                did_you_mean(method, self.request_names())
            };
            return Err(
                ErrorKind::MethodNotFound.error(format!("There is no method '{method}'.{advice}"))
            );
        };
        let id = match &request.id {
            None => Id::Null,
            Some(RequestId::String(id)) => Id::Str(id.clone().into()),
            // jsonrpsee has no id for a negative or a fractional number, so it does not answer
            // those.
            Some(RequestId::Number(id)) => id.as_u64().map_or(Id::Null, Id::Number),
        };
        let params = Mutex::new(Some((params, until_read)));
        let slot = Arc::new(RequestSlot { request, params, response: Mutex::default() });
        let mut extensions = Extensions::new();
        extensions.insert(Arc::clone(&slot));
        let response = callback(id, Params::new(None), ConnectionId(0), usize::MAX, extensions);
        Ok(Box::pin(response.map(move |response| {
            let written = slot.response.lock().take();
            written
                .unwrap_or_else(|| Box::<str>::from(response.into_json()).into_boxed_bytes().into())
        })))
    }

    /// Handles a notification. It has no answer, so whatever is wrong with it can only be logged.
    pub async fn notify(&self, method: &str, params: Payload) {
        let Some(callback) = self.notifications.get(method).cloned() else {
            if self.requests.method(method).is_some() {
                tracing::warn!("{method} was ignored: it is a request, and needs an id");
            }
            return;
        };
        match sys::compute(params.size(), move || callback(params.text())).await {
            Ok(handle) => handle(),
            Err(error) if matches!(error.kind(), ErrorKind::Limit { .. }) => {
                tracing::warn!("{method} was ignored. {error}");
            }
            // The cause may quote the params, and those may hold a secret.
            Err(_) => tracing::warn!("{method} was ignored: its params are not valid"),
        }
    }
}
