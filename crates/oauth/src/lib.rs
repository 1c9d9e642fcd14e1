//! OAuth toward remote servers. Every address here is chosen by a server, and is treated as hostile.
#![forbid(unsafe_code)]

mod account;
mod discovery;
mod login;
mod web;

pub use account::Account;
pub use discovery::Challenge;
pub use login::{Wishes, login};
