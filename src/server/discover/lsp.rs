//! The language server's methods, which the published documents only name.

use super::catalog::lsp as basic;
pub use super::catalog::lsp::NOTIFICATIONS;

pub fn requests() -> Vec<&'static str> {
    [basic::REQUESTS, &["textDocument/codeLens", "textDocument/documentSymbol"]].concat()
}

pub fn sent_requests() -> Vec<&'static str> {
    [basic::SENT_REQUESTS, &["workspace/codeLens/refresh"]].concat()
}

pub fn sent_notifications() -> Vec<&'static str> {
    [basic::SENT_NOTIFICATIONS, &["approval/listChanged"]].concat()
}
