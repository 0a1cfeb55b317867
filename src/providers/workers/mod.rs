//! Tools that run in worker processes.
//!
//! A `Spawner` gives workers that have loaded the tools, by exec or by fork. A `Pool` lends them to
//! calls. `declared` has the pools of a configured source, and `pickled` those of the host's tools.

mod connection;
mod declared;
mod launch;
mod members;
mod pickled;
mod policy;
mod pool;
mod python;
mod registration;
mod spawner;
mod worker;

pub use declared::DeclaredTools;
pub use launch::Launcher;
pub use pickled::PickledTools;
pub use python::{bootstrap, file_of, interpreter};
