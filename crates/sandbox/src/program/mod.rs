//! Works out what a server's command would run, and which files that needs.

pub(crate) mod granted;
pub(crate) mod invocation;
pub(crate) mod runtime;
pub(crate) mod scripts;
pub(crate) mod tools;

pub use invocation::{Invocation, digest_of_file, working_directory};
pub use runtime::resolve_shim;
pub use tools::is_installed;
