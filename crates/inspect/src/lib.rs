//! Text in, findings out. Nothing here does I/O.
#![forbid(unsafe_code)]

pub mod addresses;
pub mod definition;
pub mod detect;
pub mod finding;
pub mod hidden;
pub mod parallel;
pub mod runs;
pub mod secrets;

mod encoded;
