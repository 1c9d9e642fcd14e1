//! Describes one sandbox: what its server may do, for whichever back end will enforce that.

mod build;
mod guarantees;
pub mod hidden;
mod mounts;
mod paths;
mod system;
mod view;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use guarantees::Guarantees;
pub use paths::{PathGrant, SandboxPaths, Symlink, follow_links};
pub use view::{FileAccess, FileView, Mediation, PathRule, RuleOrigin, is_within};
#[cfg(target_os = "linux")]
pub use {build::with_real_paths, mounts::MountKind, system::DEVICES};

/// All that a back end needs to know in order to confine one program.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SandboxSpec {
    /// What the back end has promised, and what the rest was worked out for.
    pub guarantees: Guarantees,
    pub view: FileView,
    /// The git folders whose needs the view covers. `None` if no folder is granted, so that git needs no watching.
    pub repositories: Option<Vec<PathBuf>>,
    pub unix_sockets: bool,
    pub memory_bytes: u64,
    pub processes: u64,
}

#[cfg(target_os = "linux")]
impl SandboxSpec {
    /// Whether it takes Linux's namespaces to keep the guarantees.
    pub fn needs_namespaces(&self) -> bool {
        self.guarantees.hides_other_files || self.guarantees.has_own_network
    }

    /// Where the unix sockets that the server may reach lie.
    pub fn socket_places(&self) -> impl Iterator<Item = PathBuf> {
        self.view.rules.iter().filter(|rule| self.unix_sockets && rule.opens_sockets()).map(|rule| rule.path.clone())
    }
}
