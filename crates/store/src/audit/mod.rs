//! The audit log: one hash chain for each process, so that no gateway waits for another.
//!
//! A chain is the files `audit/CHAIN.SEGMENT.jsonl`, and its head is `heads/CHAIN`. `docs/audit.md` has the format.

mod event;
mod format;
mod head;
mod read;
mod verify;
mod write;

pub use event::{AuditEvent, LoggedVerdict};
pub use read::{AuditFilter, AuditLine, AuditReader, latest};
pub use verify::{ChainReport, ChainStatus, Tampering, verify};
pub use write::AuditLog;
