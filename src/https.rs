//! The HTTP client of notifications and of remote MCP servers.

use std::error::Error;
use std::sync::Arc;

use reqwest::{Client, ClientBuilder};
use rustls::{ClientConfig, RootCertStore};

/// A client that trusts the system's certificates, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`,
/// and follows the usual proxy variables.
pub async fn client() -> ClientBuilder {
    let found = tokio::task::spawn_blocking(rustls_native_certs::load_native_certs).await;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.map(|found| found.certs).unwrap_or_default());
    #[expect(deprecated, reason = "the other provider takes minutes to build from source")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("ring has the default versions")
        .with_root_certificates(roots)
        .with_no_client_auth();
    Client::builder()
        .tls_backend_preconfigured(tls)
        .user_agent(concat!("sidecall/", env!("CARGO_PKG_VERSION")))
}

/// What the innermost error says. The URL is left out, because it may be a credential.
pub fn cause(error: reqwest::Error) -> String {
    let error: &dyn Error = &error.without_url();
    let innermost = std::iter::successors(Some(error), |error| (*error).source()).last();
    innermost.unwrap_or(error).to_string()
}
