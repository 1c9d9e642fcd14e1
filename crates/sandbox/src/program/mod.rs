//! Works out what a server's command would run, and which files that needs.

pub(crate) mod invocation;
pub(crate) mod runtime;
pub(crate) mod scripts;

pub use invocation::{Invocation, digest_of_file};
pub use runtime::resolve_shim;
