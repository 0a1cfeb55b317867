//! What every page has at hand.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::access::Access;
use super::failed_sign_ins::FailedSignIns;
use super::news::News;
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
    pub news: News,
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
            news: News::default(),
            usage: Usage::default(),
            verification: Verification::default(),
            exports: Arc::new(Semaphore::new(MOST_EXPORTS)),
        }
    }

    pub fn store(&self) -> &Store {
        self.executor.store()
    }
}
