//! Posting notifications to one address. The URL is a credential, so messages name only its host.

use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, StatusCode, redirect};
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;
use url::Url;

use crate::config::NotifyTarget;
use crate::https;

pub const TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(600);

pub struct NotifyEndpoint {
    target: NotifyTarget,
    url: Url,
    secret: Option<String>,
    /// The digest of the URL, by which the store tells addresses apart.
    pub digest: String,
    client: OnceCell<Client>,
}

pub struct PostFailure {
    pub cause: String,
    /// The least time to wait before another try. `None` if another try would be refused too.
    pub retry_after: Option<Duration>,
}

impl NotifyEndpoint {
    pub fn new(target: &NotifyTarget) -> Result<Self, String> {
        let url = target.read_url()?;
        let secret = target.secret.as_ref().map(|secret| secret.read()).transpose()?;
        let digest = hex::encode(Sha256::digest(url.as_str()));
        Ok(Self { target: target.clone(), url, secret, digest, client: OnceCell::new() })
    }

    pub fn covers(&self, tool: &str) -> bool {
        self.target.glob.covers(tool)
    }

    pub fn target(&self) -> &NotifyTarget {
        &self.target
    }

    pub fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    pub async fn post(&self, id: &str, body: String) -> Result<(), PostFailure> {
        let client = self.client.get_or_try_init(new_client).await?;
        let mut request = client
            .post(self.url.clone())
            .header(CONTENT_TYPE, "application/json")
            .header("Sidecall-Id", id);
        if let Some(secret) = &self.secret {
            let time = jiff::Timestamp::now().as_second().to_string();
            let signature = format!("sha256={}", sign(secret, &time, &body));
            request =
                request.header("Sidecall-Timestamp", time).header("Sidecall-Signature", signature);
        }
        let response = request.body(body).send().await.map_err(retryable)?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let is_retryable = status.is_server_error()
            || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
        let header = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        let seconds = header.and_then(|text| text.parse().ok()).unwrap_or(0);
        let asked = Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER);
        Err(PostFailure {
            cause: format!("it answered {status}"),
            retry_after: is_retryable.then_some(asked),
        })
    }
}

fn sign(secret: &str, time: &str, body: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("HMAC takes any key");
    hex::encode(mac.chain_update(time).chain_update(".").chain_update(body).finalize().into_bytes())
}

async fn new_client() -> Result<Client, PostFailure> {
    let builder = https::client().await.redirect(redirect::Policy::none());
    builder.timeout(TIMEOUT).build().map_err(retryable)
}

/// A failure to connect or to send, after which another try may succeed.
fn retryable(error: reqwest::Error) -> PostFailure {
    PostFailure { cause: https::cause(error), retry_after: Some(Duration::ZERO) }
}
