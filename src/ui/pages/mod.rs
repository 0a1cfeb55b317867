//! One file for each page. Each gathers what its template in `templates` shows.

pub mod answer;
pub mod assets;
pub mod budgets;
pub mod call;
pub mod calls;
pub mod changes;
pub mod export;
mod filters;
pub mod inbox;
pub mod request;
pub mod sign_in;
pub mod timeline;
pub mod tools;
pub mod verify;
