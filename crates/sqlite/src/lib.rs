//! The shared state of one machine, in the SQLite database `state.db`. No SQL stands outside this crate.
//!
//! Start at [`SqliteStore`], which hands each operation of [`toolweir_store::Store`] to the connection. `tables/` has the
//! statements, `database/` the schema, and `worker.rs` the thread that keeps their waits from holding up a gateway.
#![forbid(unsafe_code)]

mod database;
mod error;
mod store;
mod tables;
mod worker;

pub use store::SqliteStore;
