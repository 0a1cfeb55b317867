//! Posting to one address. Its URL is a credential, so only its host is ever named.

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

pub struct Endpoint {
    target: NotifyTarget,
    url: Url,
    secret: Option<String>,
    /// Of the URL.
    pub digest: String,
    client: OnceCell<Client>,
}

pub struct Failure {
    pub cause: String,
    /// The least time before another try. `None` if that would be refused too.
    pub retry_after: Option<Duration>,
}

impl Endpoint {
    pub fn new(target: &NotifyTarget) -> Result<Self, String> {
        let url = target.read_url()?;
        let secret = target.secret.as_ref().map(|secret| secret.read()).transpose()?;
        let digest = hex::encode(Sha256::digest(url.as_str()));
        Ok(Self { target: target.clone(), url, secret, digest, client: OnceCell::new() })
    }

    pub fn covers(&self, tool: &str) -> bool {
        self.target.glob.covers(tool)
    }

    pub fn shows_arguments(&self) -> bool {
        self.target.shows_arguments
    }

    pub fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    pub async fn post(&self, id: &str, body: String) -> Result<(), Failure> {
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
        let response = request.body(body).send().await.map_err(passing)?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let may_pass = status.is_server_error()
            || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
        let seconds =
            response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
        let asked = Duration::from_secs(seconds.unwrap_or(0)).min(LONGEST_RETRY_AFTER);
        Err(Failure {
            cause: format!("it answered {status}"),
            retry_after: may_pass.then_some(asked),
        })
    }
}

fn sign(secret: &str, time: &str, body: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("HMAC takes any key");
    hex::encode(mac.chain_update(time).chain_update(".").chain_update(body).finalize().into_bytes())
}

async fn new_client() -> Result<Client, Failure> {
    let builder = https::client().await.redirect(redirect::Policy::none());
    builder.timeout(TIMEOUT).build().map_err(passing)
}

/// A failure that another try may not meet.
fn passing(error: reqwest::Error) -> Failure {
    Failure { cause: https::cause(error), retry_after: Some(Duration::ZERO) }
}
