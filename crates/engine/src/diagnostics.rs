//! Lines for the user on stderr. A client that does not read them must not stall the gateway.

use std::io::Write;
use std::sync::OnceLock;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use toolweir_inspect::hidden::visible_lines;
use toolweir_inspect::secrets::Scanner;

enum Job {
    Write(String),
    Confirm(SyncSender<()>),
}

static WRITER: OnceLock<SyncSender<Job>> = OnceLock::new();

/// The text may be a server's, so it is made safe for a terminal and a log file.
pub fn say(text: &str) {
    let writer = WRITER.get_or_init(|| {
        let (sender, jobs) = sync_channel(256);
        std::thread::spawn(move || {
            for job in jobs {
                match job {
                    Job::Write(line) => _ = std::io::stderr().write_all(line.as_bytes()),
                    Job::Confirm(done) => _ = done.try_send(()),
                }
            }
        });
        sender
    });
    let _ = writer.try_send(Job::Write(format!("toolweir: {}\n", visible_lines(&Scanner::default().mask(text)))));
}

pub fn flush() {
    let (done, confirmed) = sync_channel(1);
    if WRITER.get().is_some_and(|writer| writer.try_send(Job::Confirm(done)).is_ok()) {
        let _ = confirmed.recv_timeout(Duration::from_millis(200));
    }
}
