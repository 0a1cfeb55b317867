//! From a sandbox's settings to what a process is granted, and back from a refusal to the setting.
//!
//! `sys::confine` enforces the result.

mod code_files;
mod confinement;
mod environment;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod granted_files;
mod grants;
mod paths;
mod program;
mod proxy;
mod python;
mod refusal;
mod sandboxes;
mod support;
mod system;
mod variables;

pub use confinement::Confinement;
pub use granted_files::GrantedFiles;
pub use grants::Grants;
pub use paths::real_path;
pub use program::ProgramKind;
pub use proxy::{Proxy, RefusedHost};
pub use refusal::{explain, explain_bound, kind_of_bound};
pub use sandboxes::Sandboxes;
pub use variables::{
    limit_inherited, withhold_credentials_of, withhold_our_variables, withhold_password_of,
};
