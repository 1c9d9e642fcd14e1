//! Starts MCP servers confined: no ambient credentials, granted paths and hosts only, packages locked by hash.
//!
//! The gateway works out a [`spec::FileView`] of the file system and hands it to a monitor, a second copy of its own binary,
//! which sets the sandbox up and stands over the server. All `unsafe` code is in `backend/linux/sys.rs`.

pub mod program;

mod backend;
mod error;
mod git;
mod home;
mod launch;
mod monitor;
mod protocol;
mod spec;
mod untrusted;

pub use backend::Mode;
pub use error::LaunchError;
pub use home::Home;
pub use home::contents::SetAside;
pub use launch::confined::Confined;
pub use launch::host::{Event, Host, Protection};
pub use launch::run::Launched;
pub use launch::run::granted_paths;
pub use launch::self_test::{SELF_TEST_ARGUMENT, self_test};
pub use launch::server::PackageProgram;
pub use launch::spawn::{Monitor, Running};
pub use monitor::shutdown::LONGEST_SHUTDOWN;
pub use monitor::{MONITOR_ARGUMENT, run_monitor};
pub use program::invocation::{absolute, expand, find_program};
pub use program::runtime::is_source;
pub use program::scripts::Scripts;
pub use protocol::Grace;
pub use protocol::reports::{FileReport, FileReports, PendingChange, RefusalReason};
pub use toolweir_egress::{LocalConnections, LocalWatch};
pub use untrusted::read_untrusted;
