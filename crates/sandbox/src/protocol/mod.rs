//! What the gateway, a monitor and a supervisor say to each other.

pub mod channel;
pub mod reports;
#[cfg(target_os = "linux")]
pub mod repositories;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::spec::SandboxSpec;

/// Everything about one start. It travels over a socket, so no variable shows in the monitor's environment.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct StartPlan {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: PathBuf,
    /// What the monitor itself is to set up. On Linux it is the very code that the gateway runs. On macOS it may be a
    /// later release, which is why this is left unread there, and why the other fields must keep their names.
    #[cfg_attr(not(target_os = "linux"), serde(skip), allow(dead_code))]
    pub confinement: Option<SandboxSpec>,
    /// The folder for this start only. The monitor removes it, since the gateway may be killed.
    pub scratch: Option<PathBuf>,
    /// The monitor holds a shared lock on it while the server runs.
    pub home_lock: Option<PathBuf>,
    /// Removed afterwards if the server has left nothing in it.
    #[serde(skip)]
    pub output_folder: Option<PathBuf>,
}

/// A line from the gateway, after the plan.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    /// Listen on this address inside the sandbox.
    Listen(SocketAddr),
    Allow(Grace),
}

/// How much time a program gets to save its data.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Grace {
    /// For an installer or a self-test, whose work is of no use once nobody waits for it.
    Short,
    /// For a server that has had no call. It has nothing new to save, but must not be cut off while it rewrites a file.
    LongIfWriting,
    Long,
}
