//! Toolweir's files: the config, the lock, the state and the audit log. No SQL stands outside this crate.
#![forbid(unsafe_code)]

pub mod audit;
pub mod queue;

mod error;
mod files;
mod places;
mod settings;
mod state;

pub use error::StoreError;
pub use files::{random_hex, replace_file, resolve_path};
pub use places::Places;
pub use settings::Stamp;
pub use state::State;
