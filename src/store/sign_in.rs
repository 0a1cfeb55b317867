//! Who may use `sidecall ui`, and where it is.

use super::handle::Store;
use super::model::change::Change;
use super::model::credential::{
    Credential, CredentialSelection, MOST_LINKS, MOST_SESSIONS_PER_NAME,
};
use super::model::error::{Result, StoreError};
use crate::protocol::ErrorKind;

/// Where `sidecall ui` listens, unless it is told otherwise.
pub const USUAL_UI_ADDRESS: &str = "127.0.0.1:8642";

impl Store {
    /// Stores a sign-in link. The earlier link of the same name stops working, and its browser
    /// sessions end.
    pub async fn add_sign_in_link(&self, link: Credential) -> Result<()> {
        let add = Change::AddLink { link, most_links: MOST_LINKS };
        self.database().apply(add, None).await?.map_err(|_| {
            let message = format!("{MOST_LINKS} people are invited already. Revoke some first.");
            StoreError::new(ErrorKind::limit("invitations", MOST_LINKS as usize), message)
        })
    }

    /// Begins a browser session from a link. False if the link has been revoked since it was read.
    pub async fn add_browser_session(&self, link: &Credential, digest: String) -> Result<bool> {
        let created_at = self.database().now();
        let session = Credential { digest, is_session: true, created_at, ..link.clone() };
        let add = Change::AddSession {
            session,
            link: link.digest.clone(),
            most_sessions: MOST_SESSIONS_PER_NAME,
        };
        Ok(self.database().apply(add, None).await?.is_ok())
    }

    pub async fn end_browser_session(&self, digest: String) -> Result<()> {
        self.database().apply(Change::EndSession { digest }, None).await.map(drop)
    }

    /// Removes a name's link and browser sessions. False if the name had no link.
    pub async fn revoke(&self, name: &str) -> Result<bool> {
        Ok(self.database().apply(Change::Revoke { name: name.to_owned() }, None).await?.is_ok())
    }

    pub async fn credentials(&self, wanted: CredentialSelection) -> Result<Vec<Credential>> {
        self.database().credentials(wanted).await
    }

    /// Stores where `sidecall ui` is reached. A local address does not replace a public one, so
    /// that starting the UI on a developer's machine does not change the links that others are
    /// sent.
    pub async fn set_ui_url(&self, url: String, is_public: bool) -> Result<()> {
        self.database().apply(Change::SetUiAddress { url, is_public }, None).await.map(drop)
    }

    /// The URL that links to the UI begin with, without a final slash.
    pub async fn ui_url(&self) -> Result<String> {
        Ok(self.database().ui_url().await?.unwrap_or_else(|| format!("http://{USUAL_UI_ADDRESS}")))
    }
}
