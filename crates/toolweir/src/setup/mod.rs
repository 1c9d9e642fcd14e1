//! The commands that put servers behind Toolweir and keep them working.

pub mod add;
pub mod doctor;
pub mod init;
pub mod login;
pub mod secret;
pub mod sync;
