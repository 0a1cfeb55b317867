//! The state that all requests share.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::access::Access;
use super::failed_sign_ins::FailedSignIns;
use super::inbox_watcher::InboxWatcher;
use super::site::Site;
use super::usage::Usage;
use super::verification::Verification;
use crate::executor::Executor;
use crate::store::Store;

const MOST_EXPORTS: usize = 2;

pub struct App {
    pub site: Site,
    pub access: Access,
    pub executor: Arc<Executor>,
    pub failed_sign_ins: FailedSignIns,
    pub inbox_watcher: InboxWatcher,
    pub usage: Usage,
    pub verification: Verification,
    pub exports: Arc<Semaphore>,
}

impl App {
    pub fn new(site: Site, access: Access, executor: Arc<Executor>) -> Self {
        Self {
            site,
            access,
            executor,
            failed_sign_ins: FailedSignIns::default(),
            inbox_watcher: InboxWatcher::default(),
            usage: Usage::default(),
            verification: Verification::default(),
            exports: Arc::new(Semaphore::new(MOST_EXPORTS)),
        }
    }

    pub fn store(&self) -> &Store {
        self.executor.store()
    }
}
