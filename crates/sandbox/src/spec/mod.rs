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
pub use system::{SYSTEM, own_settings};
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
    /// Whether the gateway hears of the paths that the server tries outside its grants.
    pub reports_tries: bool,
    /// Whether it may reach the sockets that are granted by name, and make sockets in its grants.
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
        self.view.rules.iter().filter(|rule| self.opens_sockets(rule)).map(|rule| rule.path.clone())
    }

    /// Whether `rule` lets the server connect to sockets: its own, or one that is granted by its own name.
    pub fn opens_sockets(&self, rule: &PathRule) -> bool {
        use std::os::unix::fs::FileTypeExt;
        match rule.origin {
            RuleOrigin::Private => true,
            // Rights pass to all that is mounted below, so a folder in memory counts only if it holds no grant.
            RuleOrigin::Sandbox => {
                rule.access == FileAccess::Write && !self.view.grants().any(|grant| grant.path.starts_with(&rule.path))
            }
            RuleOrigin::Grant if self.unix_sockets && rule.access >= FileAccess::Read => {
                rule.path.metadata().is_ok_and(|file| file.file_type().is_socket())
            }
            RuleOrigin::Grant | RuleOrigin::Runtime => false,
        }
    }
}
