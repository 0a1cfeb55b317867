//! A method table on jsonrpsee, in which a handler takes its method's own types.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jsonrpsee::types::{ErrorObject, Id, Params};
use jsonrpsee::{ConnectionId, Extensions, MethodCallback, RpcModule};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::requests::OpenRequest;
use crate::protocol::{Error, ErrorKind, Notification, Request, RequestId};
use crate::rpc::parse_params;
use crate::suggest::did_you_mean;

type Listener = Box<dyn Fn(Option<&str>) -> Result<(), Error> + Send + Sync>;

pub struct Table {
    requests: RpcModule<()>,
    /// jsonrpsee has no notifications.
    notifications: HashMap<&'static str, Listener>,
}

/// Adds the methods whose handlers share one state.
pub struct Methods<'a, S> {
    table: &'a mut Table,
    state: &'a Arc<S>,
}

impl<S: Send + Sync + 'static> Methods<'_, S> {
    pub fn request<P, F>(self, handler: fn(Arc<S>, P, OpenRequest) -> F) -> Self
    where
        P: Request<Result: Serialize + Clone> + DeserializeOwned + Send + 'static,
        F: Future<Output = Result<P::Result, Error>> + Send + 'static,
    {
        self.request_named(P::METHOD, handler)
    }

    /// For the methods of other protocols.
    pub fn request_named<P, R, F>(
        self,
        method: &'static str,
        handler: fn(Arc<S>, P, OpenRequest) -> F,
    ) -> Self
    where
        P: DeserializeOwned + Send + 'static,
        R: Serialize + Clone + 'static,
        F: Future<Output = Result<R, Error>> + Send + 'static,
    {
        let state = Arc::clone(self.state);
        let callback = move |text: Params<'static>, _, mut extensions: Extensions| {
            let state = Arc::clone(&state);
            let params = parse_params(method, text.as_str());
            async move {
                let answer = async {
                    handler(state, params?, extensions.remove().unwrap_or_default()).await
                };
                answer.await.map_err(|error| {
                    ErrorObject::owned(error.code, error.message, Some(error.data))
                })
            }
        };
        self.table
            .requests
            .register_async_method(method, callback)
            .expect("a method is listed once");
        self
    }

    pub fn notification<P: Notification + DeserializeOwned + 'static>(
        self,
        handler: fn(&Arc<S>, P),
    ) -> Self {
        self.notification_named(P::METHOD, handler)
    }

    /// For the methods of other protocols.
    pub fn notification_named<P: DeserializeOwned + 'static>(
        self,
        method: &'static str,
        handler: fn(&Arc<S>, P),
    ) -> Self {
        let state = Arc::clone(self.state);
        let listener = move |params: Option<&str>| {
            parse_params(method, params).map(|params| handler(&state, params))
        };
        self.table.notifications.insert(method, Box::new(listener));
        self
    }
}

impl Default for Table {
    fn default() -> Self {
        Self { requests: RpcModule::new(()), notifications: HashMap::new() }
    }
}

impl Table {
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

    /// The future of a request's whole response.
    pub fn call(
        &self,
        method: &str,
        params: Option<&str>,
        request: OpenRequest,
    ) -> Result<BoxFuture<'static, Vec<u8>>, Error> {
        let Some(MethodCallback::Async(callback)) = self.requests.method(method) else {
            let advice = match self.notifications.contains_key(method) {
                true => " It is a notification: send it without an id.".to_owned(),
                false => did_you_mean(method, self.request_names()),
            };
            return Err(
                ErrorKind::MethodNotFound.error(format!("There is no method '{method}'.{advice}"))
            );
        };
        // jsonrpsee has no id for a negative or a fractional number, so that is put in afterwards.
        let (id, odd_id) = match &request.id {
            None => (Id::Null, None),
            Some(RequestId::String(id)) => (Id::Str(id.clone().into()), None),
            Some(RequestId::Number(id)) => {
                id.as_u64().map_or((Id::Null, Some(id.clone())), |id| (Id::Number(id), None))
            }
        };
        let mut extensions = Extensions::new();
        extensions.insert(request);
        let response =
            callback(id, Params::new(params).into_owned(), ConnectionId(0), usize::MAX, extensions);
        Ok(Box::pin(response.map(|response| {
            let text = String::from(Box::<str>::from(response.into_json()));
            match odd_id {
                Some(id) => text.replacen(r#""id":null"#, &format!(r#""id":{id}"#), 1).into_bytes(),
                None => text.into_bytes(),
            }
        })))
    }

    /// A notification has no answer, so what is wrong with one can only be logged.
    pub fn notify(&self, method: &str, params: Option<&str>) {
        match self.notifications.get(method).map(|listener| listener(params)) {
            // The cause may quote the params, and those may hold a secret.
            Some(Err(_)) => tracing::warn!("{method} was ignored: its params are not valid"),
            None if self.requests.method(method).is_some() => {
                tracing::warn!("{method} was ignored: it is a request, and needs an id");
            }
            _ => {}
        }
    }
}
