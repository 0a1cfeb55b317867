//! What is stored, and what it means. Nothing here knows a database.

pub mod approval;
pub mod audit;
pub mod budget;
pub mod chain;
pub mod change;
pub mod clock;
pub mod credential;
pub mod cut;
pub mod dump;
pub mod error;
pub mod event;
pub mod filter;
pub mod history;
pub mod label;
pub mod pruning;
pub mod record;
