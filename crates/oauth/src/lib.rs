//! OAuth toward remote servers. Every address here is chosen by a server, and is treated as hostile.
#![forbid(unsafe_code)]

mod account;
mod discovery;
mod grant;
mod login;
mod stored;
mod web;

pub use account::Account;
pub use discovery::Challenge;
pub use login::{USUAL_REDIRECT, Wishes, login};
pub use stored::delete_logins;
