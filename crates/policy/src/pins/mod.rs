//! What the user has approved of each server, and how it is compared with what the server offers now.
//!
//! A *pin* is the approved copy of one definition. [`lock`] holds the pins, [`launch`] the approved command and grants,
//! and [`package`] the approved packages. [`offer`] is what a running server lists, and [`changes`] compares the two.

pub mod changes;
mod concealed;
mod directory;
pub mod launch;
pub mod lock;
pub mod offer;
pub mod package;
