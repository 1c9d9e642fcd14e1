//! The changes that `toolweir init` makes to a client's settings, and the way back.

pub(crate) mod environment;
mod guard;
mod hooks;
mod undo;
