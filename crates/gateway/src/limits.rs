//! Bounds on what clients and servers may make the gateway do. `docs/limits.md` lists them for users.

use std::time::Duration;

/// Requests of one client that are being worked on or parked.
pub const CALLS_IN_FLIGHT: usize = 1024;

/// Bytes of memory for what waits for a peer that does not read. Past it, notifications are dropped, new calls to such
/// a server are refused, and such a client's results wait on disk.
pub const BACKLOG_BYTES: usize = 16 << 20;
pub const BACKLOG_DISK_BYTES: u64 = 1 << 30;

/// What one of a client's streams may have waiting while the client's backlog is full, and still take notifications.
pub const STREAM_RESERVE_BYTES: usize = 16 << 10;

pub const LIST_PAGES: usize = 1000;
pub const LIST_ITEMS: usize = 50_000;
pub const LIST_BYTES: usize = 64 << 20;

/// How long a server has to start, unless its `start_timeout` says otherwise, and to give one whole list.
pub const START: Duration = Duration::from_secs(60);
pub const LIST: Duration = Duration::from_secs(20);

/// The least time that a review waits for a new server to start, once its sandbox has kept it from a host.
pub const AFTER_REFUSED_HOST: Duration = Duration::from_secs(8);

/// How long a slow server may hold up a list that also has other servers' resources in it.
pub const SHARED_LIST: Duration = Duration::from_secs(8);

/// Times that a server may come back with more questions during one call.
pub const ROUNDS: usize = 32;

/// A server's questions that are open at once.
pub const OPEN_QUESTIONS: usize = 16;

/// Without it, a server could withdraw each question at once and ask anew.
pub const QUESTIONS_A_MINUTE: usize = 120;

/// A larger notification is dropped unread, since nobody asked for it and reading it holds up every call.
pub const NOTIFICATION_BYTES: usize = 1 << 20;

/// Bytes of one server's notifications, and of its results, that may wait for their inspection. Past it, further
/// notifications are dropped, and further results stay in the server's pipe.
pub const UNINSPECTED_BYTES: usize = 4 << 20;

/// How long a call stays parked for a 2026-07-28 client to come back with answers.
pub const PARKED: Duration = Duration::from_secs(15 * 60);

/// How long a client has to name its roots.
pub const ROOTS: Duration = Duration::from_secs(5);

/// How long calls may finish after the client has closed its output.
pub const DRAIN: Duration = Duration::from_secs(3);

/// How long a server whose settings have changed may go on with a write, and with a read, that it had begun.
pub const RETIRED_WRITE: Duration = Duration::from_secs(60 * 60);
pub const RETIRED_READ: Duration = Duration::from_secs(10);

/// How long a call waits for that server to make way for its successor. Many clients give up after a minute.
pub const HANDOVER: Duration = Duration::from_secs(45);

pub const SUBSCRIPTIONS: usize = 1024;

/// How soon a change to the config, the lock or the tokens reaches an idle gateway. A call always sees it.
pub const RELOAD_CHECK: Duration = Duration::from_millis(300);

/// HTTP sessions of one token.
pub const SESSIONS: usize = 4096;

/// What an HTTP session keeps for a client that comes back: streams that have lost their connection, and bytes of each.
pub const RESUMABLE_STREAMS: usize = 8;
pub const REPLAY_BYTES: usize = 256 << 10;

/// While a token's backlog is full, a stream without a connection is kept only this long after its last event.
pub const REPLAY_WHEN_FULL: Duration = Duration::from_secs(5 * 60);
