//! Signs in to remote MCP servers with OAuth, and keeps and refreshes the tokens.
//!
//! Start at [`Account`], which the gateway asks for a token before each request. [`login`] is the sign-in through the
//! user's browser, and `client_credentials.rs` the one for a job. Every address that a sign-in visits is chosen by the server, so `requests.rs` treats each as hostile.
#![forbid(unsafe_code)]

mod account;
mod challenge;
mod client_credentials;
mod discovery;
mod error;
mod login;
mod requests;
mod stored;
mod tokens;

pub use account::Account;
pub use challenge::Challenge;
pub use error::{IssuerFault, OauthError, SetupFault, SystemFault};
pub use login::{LoginOptions, USUAL_REDIRECT, login};
pub use stored::{TokenPlace, delete_logins};
