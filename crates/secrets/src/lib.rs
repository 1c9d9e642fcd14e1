//! Reads the secrets that a server's settings name, from variables, files and the operating system's keyring.
//!
//! Start at `sources.rs`, which reads one secret. `remote.rs` fills secrets into a remote server's address and headers,
//! and `known.rs` lists the values that must be kept out of whatever a model reads. Finding secrets in text is the
//! `inspect` crate's job.
//!
//! The keyring can wait on a dialog, and a file can be a pipe. So the gateway starts a server with the `async` functions,
//! which read these on another thread. The `keyring_*` and `*_blocking` functions are for commands that serve nobody
//! else.
#![forbid(unsafe_code)]

mod blocking;
mod error;
mod keyring;
mod known;
mod remote;
mod sources;

pub use self::keyring::{keyring_get, keyring_remove, keyring_set};
pub use blocking::run_blocking;
pub use error::{KeyringError, SecretError, UnsetVariable};
pub use known::{SecretFiles, injected_values, known_values};
pub use remote::{RemoteAddress, read_client_secret_blocking};
pub use sources::{read_secret, read_secret_blocking};
