//! What every database must do, tested through [`Store`] alone. Each test runs on a folder, on the
//! PostgreSQL that `SIDECALL_TEST_POSTGRES` names, and in memory unless it needs two processes.

mod approvals;
mod budgets;
pub mod ledger;
pub mod samples;
mod ui;
mod values;

use tokio_postgres::NoTls;

use super::database::AccessMode;
use super::model::chain::Signer;
use super::{StateLocation, Store};
use crate::config::Config;

pub fn run<T>(test: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(test)
}

/// Opens a session of its own, which stands for a separate process.
pub async fn open(state: &StateLocation) -> Store {
    open_with(state, |_| {}).await
}

pub async fn open_with(state: &StateLocation, adjust: impl FnOnce(&mut Config)) -> Store {
    let mut config = Config::default();
    adjust(&mut config);
    Store::open_with(state, &config, AccessMode::Write, Signer::with_key(b"k")).await.unwrap()
}

fn on_every_database(test: impl AsyncFn(&StateLocation)) {
    run(test(&StateLocation::Memory));
    on_shared_databases(test);
}

fn on_shared_databases(test: impl AsyncFn(&StateLocation)) {
    let folder = tempfile::tempdir().unwrap();
    run(test(&StateLocation::Folder(folder.path().to_owned())));
    let Ok(server) = std::env::var("SIDECALL_TEST_POSTGRES") else {
        return crate::testing::skip("SIDECALL_TEST_POSTGRES names no server");
    };
    let name = format!("contract_{}", uuid::Uuid::new_v4().simple());
    let mut url = url::Url::parse(&server).unwrap();
    url.set_path(&name);
    run(execute(&server, &format!("CREATE DATABASE {name}")));
    run(test(&StateLocation::resolve(Some(url.as_str())).unwrap()));
    run(execute(&server, &format!("DROP DATABASE {name} WITH (FORCE)")));
}

async fn execute(server: &str, statement: &str) {
    let (client, connection) = tokio_postgres::connect(server, NoTls).await.unwrap();
    tokio::spawn(connection);
    client.batch_execute(statement).await.unwrap();
}
