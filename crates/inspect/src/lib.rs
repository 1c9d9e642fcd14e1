//! Text in, findings out. Nothing here does I/O.
#![forbid(unsafe_code)]

pub mod hidden;
pub mod secrets;

mod encoded;
