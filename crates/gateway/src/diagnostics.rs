//! Writes the `tracing` events of Toolweir's crates to stderr, as lines for the user.
//!
//! An event may quote a server, so secrets in it are masked and control characters are made visible. A thread of its own
//! does the writing, and drops lines when it falls behind, because a client that does not read stderr must not stall
//! the gateway.

use std::fmt::{self, Write as _};
use std::io::Write as _;
use std::sync::OnceLock;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use toolweir_inspect::hidden::visible_lines;
use toolweir_inspect::secrets::Scanner;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

const WAITING_LINES: usize = 256;
const FLUSH_PATIENCE: Duration = Duration::from_millis(200);

/// The writing thread, which is started by the first line.
static WRITER: OnceLock<SyncSender<Job>> = OnceLock::new();

enum Job {
    Write(String),
    Confirm(SyncSender<()>),
}

/// Starts to show the events at or above the level that `TOOLWEIR_LOG` names. The default is `info`.
pub fn install() {
    let setting = std::env::var("TOOLWEIR_LOG").ok().filter(|setting| !setting.is_empty());
    let level = setting.as_deref().map_or(Ok(LevelFilter::INFO), str::parse);
    // It fails only if another subscriber was installed first, which then gets the events.
    let _ = tracing::subscriber::set_global_default(Stderr(*level.as_ref().unwrap_or(&LevelFilter::INFO)));
    if level.is_err() {
        tracing::warn!("TOOLWEIR_LOG is not one of off, error, warn, info and debug, so info is used.");
        flush();
    }
}

/// Waits briefly for the lines so far to be written. Call it before the process exits.
pub fn flush() {
    let (done, confirmed) = sync_channel(1);
    if WRITER.get().is_some_and(|writer| writer.try_send(Job::Confirm(done)).is_ok()) {
        let _ = confirmed.recv_timeout(FLUSH_PATIENCE);
    }
}

/// A subscriber for events up to this level. It shows no spans.
struct Stderr(LevelFilter);

impl Subscriber for Stderr {
    /// Libraries' events are left out, since they can hold a secret in a form that masking does not know.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= self.0 && metadata.target().starts_with("toolweir")
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.0)
    }

    fn event(&self, event: &Event<'_>) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(text, "{value:?}"),
                name => write!(text, " {name}={value:?}"),
            };
        });
        let line = format!("toolweir: {}\n", visible_lines(&Scanner::default().mask(&text)));
        let _ = WRITER.get_or_init(start_writer).try_send(Job::Write(line));
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}

fn start_writer() -> SyncSender<Job> {
    let (sender, jobs) = sync_channel(WAITING_LINES);
    std::thread::spawn(move || {
        for job in jobs {
            match job {
                Job::Write(line) => _ = std::io::stderr().write_all(line.as_bytes()),
                Job::Confirm(done) => _ = done.try_send(()),
            }
        }
    });
    sender
}
