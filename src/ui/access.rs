//! Finding out who a visitor is: whoever started the process, somebody with an invitation, or
//! somebody whom a proxy has named. Tokens are random, and only their digests are kept.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::Once;
use std::time::Duration;

use axum::http::{HeaderMap, HeaderName};
use ipnet::IpNet;
use jiff::Timestamp;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::protocol::{ErrorKind, Time};
use crate::store::{Credential, CredentialSelection, Store, StoreError, clock};
use crate::visible::is_hidden;

const LONGEST_NAME: usize = 200;
/// The link of whoever started the process is printed on stdout and may end up in a log, so it
/// expires soon.
const OWN_LINK_LIFE: Duration = Duration::from_secs(12 * 3600);
const OWN_SESSION_LIFE: Duration = Duration::from_secs(30 * 86_400);
const MOST_OWN_SESSIONS: usize = 32;

/// The warning about a header from an untrusted address is given once, because a stranger could
/// fill the log with it.
static UNTRUSTED_WARNING: Once = Once::new();

#[derive(Clone)]
pub struct Visitor {
    pub name: String,
    pub sees_ledger: bool,
    /// False if a proxy has named the person, so that signing out here would do nothing.
    pub has_session: bool,
}

/// A header in which a proxy names the visitor. It counts only in requests from these networks.
pub struct TrustedHeader {
    pub name: HeaderName,
    pub from: Vec<IpNet>,
}

pub struct Access {
    trusted_header: Option<TrustedHeader>,
    /// The link for whoever started this process. It is not stored, so the link and its sessions
    /// end with the process.
    own_link: Credential,
    own_sessions: Mutex<VecDeque<Credential>>,
}

pub struct NewSession {
    pub token: String,
    pub lasts: Duration,
}

impl Access {
    /// The access rules of one process, and the token of its link for `owner`.
    pub fn new(
        owner: String,
        trusted_header: Option<TrustedHeader>,
        now: Timestamp,
    ) -> (Self, String) {
        let (own_link, token) = new_link(owner, now, OWN_LINK_LIFE);
        (Self { trusted_header, own_link, own_sessions: Mutex::default() }, token)
    }

    pub(super) async fn identify(
        &self,
        store: &Store,
        headers: &HeaderMap,
        peer: IpAddr,
        session_token: Option<&str>,
    ) -> Result<Option<Visitor>, StoreError> {
        if let Some(header) = &self.trusted_header
            && let Some(name) = header.name_in(headers, peer)
        {
            let links = store.credentials(CredentialSelection::LinkOf(name.clone())).await?;
            let sees_ledger = links.iter().any(|link| link.sees_ledger);
            return Ok(Some(Visitor { name, sees_ledger, has_session: false }));
        }
        let Some(digest) = session_token.map(digest_of) else { return Ok(None) };
        let is_valid = |own: &&Credential| own.digest == digest && !has_expired(own, store);
        let own = self.own_sessions.lock().iter().find(is_valid).cloned();
        let session = match own {
            Some(own) => Some(own),
            None => store.credentials(CredentialSelection::WithDigest(digest)).await?.pop(),
        };
        let visitor =
            |Credential { name, sees_ledger, .. }| Visitor { name, sees_ledger, has_session: true };
        Ok(session.filter(|found| found.is_session).map(visitor))
    }

    /// Begins a browser session. `None` if the token is not that of a valid link.
    pub(super) async fn sign_in(
        &self,
        store: &Store,
        link_token: &str,
    ) -> Result<Option<NewSession>, StoreError> {
        let digest = digest_of(link_token);
        if digest == self.own_link.digest && !has_expired(&self.own_link, store) {
            return Ok(Some(self.begin_own_session(store.now())));
        }
        let link = store.credentials(CredentialSelection::WithDigest(digest)).await?.pop();
        let Some(link) = link.filter(|found| !found.is_session) else { return Ok(None) };
        let token = new_token();
        let lasts = clock::time(link.expires_at).0.duration_since(store.now()).unsigned_abs();
        let is_added = store.add_browser_session(&link, digest_of(&token)).await?;
        Ok(is_added.then_some(NewSession { token, lasts }))
    }

    fn begin_own_session(&self, now: Timestamp) -> NewSession {
        let (link, token) = new_link(self.own_link.name.clone(), now, OWN_SESSION_LIFE);
        let mut sessions = self.own_sessions.lock();
        sessions.truncate(MOST_OWN_SESSIONS - 1);
        sessions.push_front(Credential { is_session: true, sees_ledger: true, ..link });
        NewSession { token, lasts: OWN_SESSION_LIFE }
    }

    pub(super) async fn sign_out(&self, store: &Store, token: &str) -> Result<(), StoreError> {
        let digest = digest_of(token);
        self.own_sessions.lock().retain(|session| session.digest != digest);
        store.end_browser_session(digest).await
    }
}

impl TrustedHeader {
    /// A header that appears twice names nobody, because the visitor may have written one of the
    /// two.
    fn name_in(&self, headers: &HeaderMap, peer: IpAddr) -> Option<String> {
        let mut values = headers.get_all(&self.name).iter();
        let (Some(value), None) = (values.next(), values.next()) else { return None };
        let name = str::from_utf8(value.as_bytes()).ok()?;
        let is_trusted = self.from.iter().any(|network| network.contains(&peer));
        if !is_trusted {
            UNTRUSTED_WARNING.call_once(|| {
                tracing::warn!(
                    "{} is ignored: it came from {peer}, which is not in --trust-from",
                    self.name
                );
            });
            return None;
        }
        is_name(name).then(|| name.to_owned())
    }
}

/// Stores a link, and gives its token and when it expires.
pub async fn invite(
    store: &Store,
    name: String,
    sees_ledger: bool,
    lasts: Duration,
) -> Result<(String, Time), StoreError> {
    if !is_name(&name) {
        return Err(StoreError::new(
            ErrorKind::InvalidParams,
            format!(
                "A name takes 1 to {LONGEST_NAME} bytes, no hidden characters, and no space at either end."
            ),
        ));
    }
    let (link, token) = new_link(name, store.now(), lasts);
    let expires_at = clock::time(link.expires_at);
    store.add_sign_in_link(Credential { sees_ledger, ..link }).await?;
    Ok((token, expires_at))
}

/// The token is in the fragment, which reaches no server's log and no chat app's preview.
pub fn sign_in_link(site_url: &str, token: &str) -> String {
    format!("{site_url}/sign-in#{token}")
}

fn is_name(name: &str) -> bool {
    (1..=LONGEST_NAME).contains(&name.len()) && name.trim() == name && !name.contains(is_hidden)
}

fn new_link(name: String, now: Timestamp, lasts: Duration) -> (Credential, String) {
    let token = new_token();
    let created_at = now.as_microsecond();
    let link = Credential {
        digest: digest_of(&token),
        name,
        is_session: false,
        sees_ledger: false,
        created_at,
        expires_at: created_at.saturating_add(clock::micros(lasts)),
    };
    (link, token)
}

fn has_expired(credential: &Credential, store: &Store) -> bool {
    credential.expires_at <= store.now().as_microsecond()
}

fn new_token() -> String {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).expect("Linux and macOS always give random bytes");
    hex::encode(bytes)
}

fn digest_of(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}
