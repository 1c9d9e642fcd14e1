//! Works out what a server's command would run, and which files that needs.

pub(crate) mod browsers;
pub(crate) mod invocation;
mod libraries;
mod managers;
pub(crate) mod runtime;
pub(crate) mod scripts;

pub use invocation::{Invocation, digest_of_file};
pub use managers::resolve_shim;
