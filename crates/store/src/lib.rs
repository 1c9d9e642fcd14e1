//! Toolweir's files: the config, the lock, the state and the audit log. No SQL stands outside this crate.
#![forbid(unsafe_code)]

pub mod answers;
pub mod audit;
pub mod contexts;
pub mod edits;
pub mod locks;
pub mod prints;
pub mod program;
pub mod queue;
mod suspensions;
pub mod tainted;
pub mod tokens;
pub mod unapproved;

mod agreements;
mod error;
mod files;
mod places;
mod ports;
mod principal;
mod repeats;
mod settings;
mod state;
mod waiters;

pub use agreements::{Agreed, Agreement};
pub use error::StoreError;
pub use files::{create_private_folder, random_hex, read_text, replace_file, resolve_path};
pub use places::Places;
pub use ports::{claim_port, is_own_port};
pub use principal::Principal;
pub use settings::Stamp;
pub use state::{Generation, State};
pub use waiters::Waiter;
