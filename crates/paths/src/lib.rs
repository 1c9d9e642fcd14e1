//! Says where the paths in a server's settings lead on this machine, and which files a server cannot have written.
//!
//! The sandbox confines a server by these answers and the engine judges its calls by them, so they are given once, here.
//! Start at `settings.rs`.
#![forbid(unsafe_code)]

mod git;
mod granted;
mod settings;
mod tools;
mod variables;

pub use git::find_trusted_git;
pub use granted::GrantedPaths;
pub use settings::{PathError, absolute_grants, command_directory, granted_paths, working_directory};
pub use tools::{is_installed, is_program, is_tools_folder};
pub use variables::{absolute, expand, expand_with};
