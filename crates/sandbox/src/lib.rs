//! Starts MCP servers confined: no ambient credentials, granted paths and hosts only, packages locked by hash.
//!
//! The gateway works out a [`view::View`] of the file system and hands it to a keeper, a second copy of its own binary,
//! which sets the sandbox up and stands over the server. All `unsafe` code is in `linux/sys.rs`.

pub mod packages;

mod channel;
mod confined;
mod error;
mod foreign;
mod git;
mod hidden;
mod home;
mod host;
mod installed;
mod invocation;
mod keeper;
mod launch;
#[cfg(target_os = "linux")]
mod linux;
mod mode;
mod network;
mod reports;
mod repository;
mod runtime;
mod scripts;
mod seatbelt;
mod shutdown;
mod spawn;
mod terms;
mod view;

pub use confined::Confined;
pub use error::LaunchError;
pub(crate) use git::GitSettings;
pub use home::Home;
pub use home::contents::SetAside;
pub use host::{Event, Host, Protection};
pub use invocation::{absolute, expand, find_program};
pub use keeper::{KEEPER_ARGUMENT, keep};
pub use mode::{Mode, SELF_TEST_ARGUMENT, self_test};
pub use reports::{Report, Reports, Waiting, Why};
pub use runtime::is_source;
pub use scripts::Scripts;
pub use shutdown::{Grace, LONGEST_SHUTDOWN};
pub use spawn::{Keeper, Running};
pub use terms::Launched;
pub use terms::granted_paths;
pub use toolweir_egress::{LocalConnections, LocalWatch};
