//! Messages on their way to and from a peer.

pub mod backlog;

use std::cell::Cell;
use std::io;
use std::os::fd::AsFd;
use std::rc::Rc;

use hyper::body::Buf;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use toolweir_policy::servers::catalog::Tool;
use toolweir_wire::{Doc, Fault, Frame, Framer, Id, code, response};

use crate::limits;
use crate::pipe::backlog::{Backlog, Payload};

const CHUNK_BYTES: usize = 64 << 10;
const MESSAGE_OVERHEAD_BYTES: usize = 256;

/// Sending never waits, so one peer that does not read cannot hold up another.
#[derive(Clone)]
pub struct Outbox {
    sender: mpsc::UnboundedSender<Outgoing>,
    queued: Rc<Cell<usize>>,
    capacity: usize,
    /// That of the client, if the peer is one.
    backlog: Option<Rc<Backlog>>,
}

pub struct Outgoing {
    pub text: Payload,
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
    queued: Rc<Cell<usize>>,
}

impl Outbox {
    /// Toward a server.
    pub fn new() -> (Self, Outflow) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let queued = Rc::new(Cell::new(0));
        (
            Self { sender, queued: queued.clone(), capacity: limits::BACKLOG_BYTES, backlog: None },
            Outflow { receiver, queued },
        )
    }

    pub fn to_client(backlog: &Rc<Backlog>) -> (Self, Outflow) {
        let (outbox, outflow) = Self::new();
        (Self { backlog: Some(backlog.clone()), ..outbox }, outflow)
    }

    pub fn with_capacity(self, capacity: usize) -> Self {
        Self { capacity, ..self }
    }

    pub fn send(&self, text: String) {
        self.pass_on(Outgoing {
            text: self.hold(text).unwrap_or_else(Payload::from),
            is_response: false,
            request: None,
        });
    }

    pub fn send_request(&self, text: String, request: Request) {
        self.pass_on(Outgoing { text: text.into(), is_response: false, request: Some(request) });
    }

    pub fn respond(&self, text: String) {
        let text = self.hold(text).unwrap_or_else(|text| too_much_unread(text).into());
        self.pass_on(Outgoing { text, is_response: true, request: None });
    }

    /// Sends what the peer can do without, and drops it if the peer is too far behind.
    pub fn send_if_room(&self, text: String) {
        if !self.is_full() {
            self.send(text);
        }
    }

    /// For a message that is in the backlog already.
    pub fn pass_on(&self, outgoing: Outgoing) {
        let bytes = outgoing.bytes();
        if self.sender.send(outgoing).is_ok() {
            self.queued.update(|queued| queued + bytes);
        }
    }

    pub fn is_full(&self) -> bool {
        let is_crowded = || self.backlog.as_ref().is_some_and(|backlog| backlog.is_full());
        self.queued.get() > self.capacity || (self.queued.get() > limits::STREAM_RESERVE_BYTES && is_crowded())
    }

    pub fn is_empty(&self) -> bool {
        self.queued.get() == 0
    }

    fn hold(&self, mut text: String) -> Result<Payload, String> {
        // A carriage return is white space in JSON, but would end a line of an event stream.
        if self.backlog.is_some() && text.contains('\r') {
            text = text.replace('\r', " ");
        }
        match &self.backlog {
            Some(backlog) => backlog.hold(text),
            None => Ok(text.into()),
        }
    }
}

/// The error that stands in for a response which cannot be kept.
fn too_much_unread(text: String) -> String {
    let id = Doc::parse(text).ok().and_then(|response| Id::read(response.root().get("id")));
    let message = format!(
        "Toolweir: the request was carried out, but its result was dropped. The client has left {} MiB of results unread, or the disk is full.",
        limits::BACKLOG_DISK_BYTES >> 20
    );
    response(id.as_ref(), Err(&Fault::new(code::INTERNAL, message)))
}

impl Outgoing {
    /// What it takes up, which for a short message is several times its length.
    fn bytes(&self) -> usize {
        self.text.len() + MESSAGE_OVERHEAD_BYTES
    }
}

impl Outflow {
    pub async fn next(&mut self) -> Option<Outgoing> {
        let outgoing = self.receiver.recv().await?;
        self.queued.update(|queued| queued - outgoing.bytes());
        Some(outgoing)
    }

    /// Writes each message as a line, until the peer or every outbox has gone.
    pub async fn write_lines(mut self, mut peer: impl AsyncWrite + Unpin) -> io::Result<()> {
        while let Some(outgoing) = self.receiver.recv().await {
            let bytes = outgoing.bytes();
            match outgoing.text {
                // In one system call, so that the peer wakes once.
                Payload::Memory(text) => peer.write_all_buf(&mut text.chain(&b"\n"[..])).await?,
                text => {
                    for piece in text.pieces() {
                        peer.write_all(&piece?).await?;
                    }
                    peer.write_all(b"\n").await?;
                }
            }
            peer.flush().await?;
            self.queued.update(|queued| queued - bytes);
        }
        Ok(())
    }
}

/// A large result wakes its reader each time that a pipe is full. More than this would eat into the user's quota.
pub fn widen(_pipe: impl AsFd) {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(_pipe, 256 << 10);
}

/// Reads lines to the end of the stream. It pauses while `must_pause` holds.
pub async fn read_lines(mut peer: impl AsyncRead + Unpin, must_pause: impl Fn() -> bool, mut each: impl FnMut(Frame)) {
    let (mut framer, mut chunk) = (Framer::default(), Vec::with_capacity(CHUNK_BYTES));
    let mut bytes_since_yield = 0;
    while let Ok(count @ 1..) = peer.read_buf(&mut chunk).await {
        let mut frames = 0;
        framer.push(&chunk, |frame| {
            frames += 1;
            each(frame);
        });
        chunk.clear();
        bytes_since_yield += count;
        if (frames > 1 && count > CHUNK_BYTES / 16) || (frames > 0 && bytes_since_yield > 16 * CHUNK_BYTES) {
            // A flood must not starve other peers, nor pile up before its messages are handled.
            bytes_since_yield = 0;
            tokio::task::yield_now().await;
        }
        while must_pause() {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    }
    framer.end_line(each);
}
