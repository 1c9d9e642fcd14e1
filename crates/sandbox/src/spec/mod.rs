//! Describes one sandbox, for whichever back end will enforce it.

mod build;
pub mod hidden;
mod mounts;
mod system;
mod view;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use build::PathGrants;
pub use view::{Access, FileView, Mediation, Origin, Rule, is_within};
#[cfg(target_os = "linux")]
pub use {build::with_real_paths, mounts::Mount, system::DEVICES};

use crate::backend::Mode;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SandboxSpec {
    pub mode: Mode,
    pub view: FileView,
    pub unix_sockets: bool,
    pub memory_bytes: u64,
    pub processes: u64,
}

#[cfg(target_os = "linux")]
impl SandboxSpec {
    /// Where the unix sockets that it may reach lie.
    pub fn socket_places(&self) -> impl Iterator<Item = PathBuf> {
        self.view.rules.iter().filter(|rule| self.unix_sockets && rule.opens_sockets()).map(|rule| rule.path.clone())
    }
}
