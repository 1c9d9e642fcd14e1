//! Starts MCP servers confined: with none of the user's credentials, and with only the paths and hosts they are
//! granted.
//!
//! Start reading at `launch/server.rs`. A start goes through the folders in this order:
//!
//! 1. `program` works out what a command would run and which files that needs, `home` gives the server a home of its
//!    own, and `git` a copy of the user's git settings.
//! 2. `spec` turns those and the grants into a description of one sandbox, to suit the back end's [`Guarantees`].
//! 3. `launch` sends that description, as `protocol` defines it, to a `monitor`. That is a second process of Toolweir's
//!    own program, which starts the server and ends it when the gateway goes.
//! 4. `backend` enforces the description. On Linux, its supervisor checks each file when the server touches it.
//!
//! All of Toolweir's `unsafe` code is in `backend/linux/sys.rs`.

pub mod program;

mod backend;
mod error;
mod git;
mod home;
mod launch;
mod monitor;
mod protocol;
mod records;
mod spec;
mod untrusted;

pub use backend::Backend;
pub use error::LaunchError;
pub use home::Home;
pub use home::contents::SetAside;
pub use launch::confined::{Confined, Freshness};
pub use launch::machine::{Isolation, LocalMachine};
pub use launch::run::{Launched, SandboxOwner};
pub use launch::self_test::{SELF_TEST_ARGUMENT, self_test};
pub use launch::server::PackageProgram;
pub use launch::spawn::{Finished, Monitor, Running};
pub use monitor::shutdown::LONGEST_SHUTDOWN;
pub use monitor::{MONITOR_ARGUMENT, run_monitor};
pub use program::invocation::find_program;
pub use program::runtime::is_source;
pub use program::scripts::Scripts;
pub use protocol::Grace;
pub use protocol::reports::{FileReport, FileReports, PendingChange, RefusalReason};
pub use spec::Guarantees;
pub use untrusted::read_untrusted;
