//! The statements behind each operation. The traits of `toolweir-store` say what an operation of the same name promises.
//!
//! An operation is run again if it finds the database busy. So it takes the write lock before it changes anything.

mod answers;
mod clients;
mod contexts;
mod grants;
mod queue;
mod reviews;
mod suspensions;
mod tokens;
mod untrusted_writes;
