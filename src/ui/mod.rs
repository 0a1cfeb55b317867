//! `sidecall ui`: the inbox and the ledger in a browser. This process runs no tool and decides
//! nothing: an answer goes through the executor, like an answer from any other process.

mod access;
mod app;
mod arguments;
mod chart;
mod connections;
mod edit;
mod escape;
mod failed_sign_ins;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod inbox_watcher;
mod middleware;
mod page;
mod pages;
mod routes;
mod rows;
mod site;
mod usage;
mod verification;
mod wording;

use std::sync::Arc;

use tokio::net::TcpListener;

pub use self::access::{Access, TrustedHeader, invite, sign_in_link};
use self::app::App;
pub use self::site::{PublicUrl, Site};
use crate::executor::Executor;

/// Serves the site until the future is dropped.
pub async fn serve(listener: TcpListener, site: Site, access: Access, executor: Arc<Executor>) {
    let app = Arc::new(App::new(site, access, executor));
    tokio::join!(
        connections::accept(listener, routes::router(&app)),
        app.inbox_watcher.follow(&app.executor),
        app.usage.count_when_wanted(app.store()),
        app.verification.run_when_wanted(app.store()),
    );
}
