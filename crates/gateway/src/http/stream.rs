//! Messages as server-sent events.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use tokio::sync::{Mutex, watch};
use toolweir_wire::sse;

use crate::limits;
use crate::pipe::{Outflow, Outgoing};

pub const KEEP_ALIVE: &str = ":\n\n";

/// After this much silence, a client and any proxy get a sign of life.
const PULSE: Duration = Duration::from_secs(10);

pub enum Next {
    Message(Outgoing),
    Silence,
    End,
}

pub async fn next(outflow: &mut Outflow) -> Next {
    tokio::time::timeout(PULSE, outflow.next())
        .await
        .map_or(Next::Silence, |outgoing| outgoing.map_or(Next::End, Next::Message))
}

/// A stream that outlives its connection, and keeps its latest events for the next one.
pub struct Resumable {
    number: u64,
    outflow: Mutex<Outflow>,
    kept: RefCell<VecDeque<(u64, String)>>,
    kept_bytes: Cell<usize>,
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
    pub fn keep(&self, message: &str) -> String {
        let mut kept = self.kept.borrow_mut();
        let position = kept.back().map_or(1, |(last, _)| last + 1);
        let event = sse::event(Some(&format!("{}-{position}", self.number)), message);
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

    /// What came after the event `seen`, if one is named, and then all that comes.
    pub fn attach(self: Rc<Self>, seen: Option<u64>) -> impl Stream<Item = String> {
        self.detach();
        let missed: String = self
            .kept
            .borrow()
            .iter()
            .filter(|(position, _)| seen.is_some_and(|seen| *position > seen))
            .map(|(_, event)| event.as_str())
            .collect();
        let live = stream::unfold((self.turn.subscribe(), self), async |(mut turn, stream)| {
            let event = tokio::select! {
                biased;
                _ = turn.changed() => None,
                event = stream.next_event() => event,
            };
            Some((event?, (turn, stream)))
        });
        stream::iter([if missed.is_empty() { KEEP_ALIVE.into() } else { missed }]).chain(live)
    }

    async fn next_event(&self) -> Option<String> {
        if self.is_complete.get() {
            return None;
        }
        match next(&mut *self.outflow.lock().await).await {
            Next::Message(outgoing) => {
                self.is_complete.set(outgoing.is_response);
                Some(self.keep(&outgoing.text))
            }
            Next::Silence => Some(KEEP_ALIVE.into()),
            Next::End => None,
        }
    }
}
