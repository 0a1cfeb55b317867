//! What lets a person into `sidecall ui`: a sign-in link, or a browser session that a link has
//! begun.

use serde::Serialize;

use super::clock::Micros;

/// The most sign-in links that may be valid at once.
pub const MOST_LINKS: i64 = 10_000;
/// When a person begins more browser sessions than this, the oldest ends.
pub const MOST_SESSIONS_PER_NAME: i64 = 32;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Credential {
    /// The digest of the token. The token itself is not stored.
    pub digest: String,
    pub name: String,
    pub is_session: bool,
    pub sees_ledger: bool,
    pub created_at: Micros,
    pub expires_at: Micros,
}

/// Which credentials to read. Expired ones are always left out.
pub enum CredentialSelection {
    WithDigest(String),
    LinkOf(String),
    /// Every sign-in link, ordered by name.
    Links,
}
