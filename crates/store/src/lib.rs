//! What Toolweir keeps: the state that its processes share, the config and the lock, fingerprints, and the audit log.
//!
//! Start at [`Store`]. It is all that Toolweir asks of a database, and the modules beside it hold the records. This crate
//! has no database of its own: `toolweir-sqlite` is one. The rest lies in plain files, which [`Places`] finds.
#![forbid(unsafe_code)]

pub mod audit;
pub mod fingerprints;

mod error;
mod files;
mod settings;
mod state;

pub use error::{AtPath, EditError, StoreError};
pub use files::failures::FailedStart;
pub use files::places::Places;
pub use files::ports::{claim_port, is_own_port};
pub use files::{
    create_private_folder, lock_folder, locks, program, random_hex, read_text, replace_file, resolve_path,
};
pub use settings::{SettingsStamp, edits};
pub use state::{DigestKey, Generation, Store, answers, contexts, grants, queue, reviews, tokens, untrusted_writes};
pub use toolweir_policy::Principal;
