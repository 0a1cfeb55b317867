//! What lets a person into `sidecall ui`: a sign-in link, or a session that one has begun.

use serde::Serialize;

use super::clock::Micros;

/// Links that have not expired.
pub const MOST_LINKS: i64 = 10_000;
/// Past this many, a person's oldest session ends.
pub const MOST_SESSIONS_PER_NAME: i64 = 32;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Credential {
    /// Of its token, which is not stored.
    pub digest: String,
    pub name: String,
    pub is_session: bool,
    pub sees_ledger: bool,
    pub created_at: Micros,
    pub expires_at: Micros,
}

/// Which credentials to read. Those that have expired are left out.
pub enum Credentials {
    WithDigest(String),
    LinkOf(String),
    /// In the order of their names.
    Links,
}
