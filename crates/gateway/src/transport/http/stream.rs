//! Messages as response bodies and server-sent events.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::{Stream, StreamExt, stream};
use hyper::StatusCode;
use tokio::sync::{Mutex, watch};
use toolweir_net::server::{Response, event_stream_response, streamed_response, whole_response};

use crate::limits;
use crate::pipe::backlog::Payload;
use crate::pipe::{Outflow, Outgoing};

pub const KEEP_ALIVE: &str = ":\n\n";

/// After this much silence, a client and any proxy get a sign of life.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(10);

pub enum Next {
    Message(Outgoing),
    Silence,
    End,
}

pub async fn next(outflow: &mut Outflow) -> Next {
    tokio::time::timeout(KEEP_ALIVE_INTERVAL, outflow.next())
        .await
        .map_or(Next::Silence, |outgoing| outgoing.map_or(Next::End, Next::Message))
}

pub fn json(message: Payload) -> Response {
    match message {
        Payload::Memory(text) => whole_response(StatusCode::OK, "application/json", text),
        message => streamed_response("application/json", stream::iter(message.pieces())),
    }
}

/// A message is one line, so it makes one `data` field.
pub fn event(id: Option<String>, message: Payload) -> Payload {
    let start = id.map_or("data: ".into(), |id| format!("id: {id}\ndata: ").into());
    Payload::Joined(vec![start, message, "\n\n".into()])
}

pub fn events(events: impl Stream<Item = Payload> + 'static) -> Response {
    event_stream_response(events.flat_map(|event| stream::iter(event.pieces())))
}

/// A stream that outlives its connection, and keeps its latest events for the next one.
pub struct Resumable {
    number: u64,
    outflow: Mutex<Outflow>,
    kept: RefCell<VecDeque<(u64, Payload)>>,
    kept_bytes: Cell<usize>,
    last_event: Cell<Instant>,
    is_complete: Cell<bool>,
    /// Changes when a connection must let go.
    turn: watch::Sender<()>,
}

impl Resumable {
    pub fn new(number: u64, outflow: Outflow) -> Rc<Self> {
        Rc::new(Self {
            number,
            outflow: Mutex::new(outflow),
            kept: RefCell::default(),
            kept_bytes: Cell::new(0),
            last_event: Cell::new(Instant::now()),
            is_complete: Cell::new(false),
            turn: watch::Sender::new(()),
        })
    }

    /// The stream's number and the event's, from an event's id.
    pub fn position(id: &str) -> Option<(u64, u64)> {
        let (number, event) = id.split_once('-')?;
        number.parse().ok().zip(event.parse().ok())
    }

    /// Returns the message as an event.
    pub fn keep(&self, message: Payload) -> Payload {
        self.last_event.set(Instant::now());
        let mut kept = self.kept.borrow_mut();
        let position = kept.back().map_or(1, |(last, _)| last + 1);
        let event = event(Some(format!("{}-{position}", self.number)), message);
        while self.kept_bytes.get() > limits::REPLAY_BYTES
            && let Some((_, old)) = kept.pop_front()
        {
            self.kept_bytes.update(|bytes| bytes - old.len());
        }
        self.kept_bytes.update(|bytes| bytes + event.len());
        kept.push_back((position, event.clone()));
        event
    }

    pub fn detach(&self) {
        self.turn.send_replace(());
    }

    pub fn is_attached(&self) -> bool {
        !self.turn.is_closed()
    }

    /// Whether its client has had ample time to come back for it.
    pub fn is_abandoned(&self) -> bool {
        !self.is_attached() && self.last_event.get().elapsed() > limits::REPLAY_WHEN_FULL
    }

    /// What came after the event `seen`, if one is named, and then all that comes.
    pub fn attach(self: Rc<Self>, seen: Option<u64>) -> impl Stream<Item = Payload> {
        self.detach();
        let missed: Vec<_> = self
            .kept
            .borrow()
            .iter()
            .filter(|(position, _)| seen.is_some_and(|seen| *position > seen))
            .map(|(_, event)| event.clone())
            .collect();
        let live = stream::unfold((self.turn.subscribe(), self), async |(mut turn, stream)| {
            let event = tokio::select! {
                biased;
                _ = turn.changed() => None,
                event = stream.next_event() => event,
            };
            Some((event?, (turn, stream)))
        });
        stream::iter([if missed.is_empty() { KEEP_ALIVE.into() } else { Payload::Joined(missed) }]).chain(live)
    }

    async fn next_event(&self) -> Option<Payload> {
        if self.is_complete.get() {
            return None;
        }
        match next(&mut *self.outflow.lock().await).await {
            Next::Message(outgoing) => {
                self.is_complete.set(outgoing.is_response);
                Some(self.keep(outgoing.text))
            }
            Next::Silence => Some(KEEP_ALIVE.into()),
            Next::End => None,
        }
    }
}
