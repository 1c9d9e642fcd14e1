//! The one engine behind every transport: it authorizes a call, inspects a result and takes an answer.
#![forbid(unsafe_code)]

mod authorize;
mod caller;
mod engine;
mod results;
mod vault;

pub use authorize::{Case, MAX_VERDICTS};
pub use caller::Caller;
pub use engine::Engine;
pub use results::{Gives, Source};
pub use vault::reveal;
