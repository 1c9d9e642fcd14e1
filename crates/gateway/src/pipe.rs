//! Messages on their way to and from a peer.

use std::cell::Cell;
use std::io;
use std::os::fd::AsFd;
use std::rc::Rc;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use toolweir_policy::catalog::Tool;
use toolweir_wire::{Frame, Framer};

use crate::limits;

const CHUNK_BYTES: usize = 64 << 10;

/// Sending never waits, so one peer that does not read cannot hold up another.
#[derive(Clone)]
pub struct Outbox {
    sender: mpsc::UnboundedSender<Outgoing>,
    backlog: Rc<Cell<usize>>,
    capacity: usize,
}

pub struct Outgoing {
    pub text: String,
    pub is_response: bool,
    pub request: Option<Request>,
}

/// What a transport needs to know of a request to a server.
pub struct Request {
    pub id: u64,
    pub method: &'static str,
    /// The pinned tool that it calls.
    pub tool: Option<Rc<Tool>>,
}

/// The other end of an [`Outbox`].
pub struct Outflow {
    receiver: mpsc::UnboundedReceiver<Outgoing>,
    backlog: Rc<Cell<usize>>,
}

impl Outbox {
    pub fn new() -> (Self, Outflow) {
        Self::holding(limits::BACKLOG_BYTES)
    }

    pub fn holding(capacity: usize) -> (Self, Outflow) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let backlog = Rc::new(Cell::new(0));
        (Self { sender, backlog: backlog.clone(), capacity }, Outflow { receiver, backlog })
    }

    pub fn send(&self, text: String) {
        self.push(Outgoing { text, is_response: false, request: None });
    }

    pub fn send_request(&self, text: String, request: Request) {
        self.push(Outgoing { text, is_response: false, request: Some(request) });
    }

    pub fn respond(&self, text: String) {
        self.push(Outgoing { text, is_response: true, request: None });
    }

    /// For what the peer can do without.
    pub fn offer(&self, text: String) {
        if !self.is_full() {
            self.send(text);
        }
    }

    pub fn is_full(&self) -> bool {
        self.backlog.get() > self.capacity
    }

    pub fn is_empty(&self) -> bool {
        self.backlog.get() == 0
    }

    fn push(&self, outgoing: Outgoing) {
        let bytes = outgoing.bytes();
        if self.sender.send(outgoing).is_ok() {
            self.backlog.update(|backlog| backlog + bytes);
        }
    }
}

impl Outgoing {
    /// What it takes up in memory, which for a short message is several times its length.
    fn bytes(&self) -> usize {
        self.text.capacity() + size_of::<Self>()
    }
}

impl Outflow {
    pub async fn next(&mut self) -> Option<Outgoing> {
        let outgoing = self.receiver.recv().await?;
        self.backlog.update(|backlog| backlog - outgoing.bytes());
        Some(outgoing)
    }

    /// Writes each message as a line, until the peer or every outbox has gone.
    pub async fn write_lines(mut self, mut peer: impl AsyncWrite + Unpin) -> io::Result<()> {
        while let Some(outgoing) = self.receiver.recv().await {
            let (bytes, mut text) = (outgoing.bytes(), outgoing.text);
            text.push('\n');
            peer.write_all(text.as_bytes()).await?;
            peer.flush().await?;
            self.backlog.update(|backlog| backlog - bytes);
        }
        Ok(())
    }
}

/// A large result wakes its reader each time that a pipe is full. More than this would eat into the user's quota.
pub fn widen(_pipe: impl AsFd) {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(_pipe, 256 << 10);
}

/// Reads lines to the end of the stream. It pauses while the peer leaves `answers` unread.
pub async fn read_lines(mut peer: impl AsyncRead + Unpin, answers: Option<&Outbox>, mut each: impl FnMut(Frame)) {
    let (mut framer, mut chunk) = (Framer::default(), Vec::with_capacity(CHUNK_BYTES));
    while let Ok(count @ 1..) = peer.read_buf(&mut chunk).await {
        let mut frames = 0;
        framer.push(&chunk, |frame| {
            frames += 1;
            each(frame);
        });
        chunk.clear();
        if frames > 1 && count > CHUNK_BYTES / 16 {
            // A flood must not starve other peers.
            tokio::task::yield_now().await;
        }
        while answers.is_some_and(Outbox::is_full) {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    }
    framer.end_line(each);
}
