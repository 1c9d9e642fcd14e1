//! One connection to one server: gives requests their ids and matches responses to them.

mod incoming;
mod requests;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, oneshot, watch};
use toolweir_policy::servers::catalog::Tool;
use toolweir_sandbox::Freshness;
use toolweir_wire::{
    Body, Capabilities, Fault, Frame, Id, Message, Object, Revision, Unreadable, code, meta, notification, request,
    response,
};

use super::files::Files;
use super::handover::Calls;
use crate::limits;
use crate::pipe::{Outbox, Request};
pub use incoming::{ClientAnswer, ServerRequest, no_answer};
pub(super) use requests::OwnRequest;
pub use requests::{Continuation, Sender};

pub struct Link {
    outbox: Outbox,
    revision: Cell<Revision>,
    capabilities: Capabilities,
    pub calls: Calls,
    last_id: Cell<u64>,
    pending: RefCell<HashMap<u64, oneshot::Sender<Response>>>,
    /// The server's open questions, each with the signal that withdraws it.
    questions: RefCell<HashMap<Id, Rc<Notify>>>,
    /// When the present minute began, and the questions in it.
    asked: Cell<(Instant, usize)>,
    /// The number of results that are being inspected, and their bytes.
    in_inspection: Cell<(usize, usize)>,
    listener: Listener,
    pub(super) is_remote: Cell<bool>,
    /// Set for a server in a sandbox.
    pub files: OnceCell<Rc<Files>>,
    phase: watch::Sender<Phase>,
    /// The end of what the server wrote on stderr, and how it ended.
    pub(super) last_words: RefCell<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Open,
    Closed,
    /// Its processes are gone too.
    Ended,
}

pub type Response = Result<Message, LinkError>;
pub type Listener = Rc<dyn Fn(ServerEvent)>;

/// What comes from a server, or from its sandbox, that answers no request.
pub enum ServerEvent {
    Notification(Message),
    Request(ServerRequest),
    Network(toolweir_egress::EgressEvent),
    /// A file in its private home had to be moved out of the way.
    SetAside(toolweir_sandbox::SetAside),
    /// It has tried a path outside its grants.
    Tried(toolweir_policy::access::PathTry),
    /// A sentence about its files, for the user.
    Notice(String),
    /// The values that the server was started with.
    Secrets(Vec<String>),
    /// It has been started or listed anew.
    Listed,
}

/// Worded to follow "the server".
#[derive(Debug, Clone, thiserror::Error)]
pub enum LinkError {
    #[error("stopped before it answered")]
    Closed,
    #[error("was restarted with new settings before it answered")]
    Restarted,
    #[error("is not reading its input")]
    Backlog,
    #[error("sent an answer that was refused ({0})")]
    Unreadable(String),
    #[error("could not be reached ({0})")]
    Unreachable(String),
    #[error("answered with HTTP status {0} and no message of the protocol")]
    Status(u16),
    #[error("has ended its session")]
    Expired,
    #[error("cut the connection before it answered")]
    Cut,
    #[error("pointed to another origin, which was not followed. If it has moved, change its `url`")]
    Elsewhere,
    #[error("needs the user to sign in with `toolweir login {0}`")]
    NeedsLogin(String),
    #[error(
        "could not be given a token that it takes, from the client credentials. `toolweir login {0}` shows the cause"
    )]
    NoToken(String),
    #[error("refused the credentials in its `headers`")]
    Rejected,
}

impl Link {
    pub(super) fn new(outbox: Outbox, capabilities: Capabilities, listener: Listener) -> Rc<Self> {
        Rc::new(Self {
            outbox,
            revision: Cell::new(Revision::MODERN),
            capabilities,
            calls: Calls::default(),
            last_id: Cell::new(0),
            pending: RefCell::default(),
            questions: RefCell::default(),
            asked: Cell::new((Instant::now(), 0)),
            in_inspection: Cell::default(),
            listener,
            is_remote: Cell::new(false),
            files: OnceCell::new(),
            phase: watch::Sender::new(Phase::Open),
            last_words: RefCell::default(),
        })
    }

    pub fn revision(&self) -> Revision {
        self.revision.get()
    }

    pub(super) fn set_revision(&self, revision: Revision) {
        self.revision.set(revision);
    }

    pub(super) fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    /// Private to this module, so that every request comes from `requests.rs`.
    fn send(self: &Rc<Self>, method: &'static str, params: Object, tool: Option<&Rc<Tool>>) -> Ticket {
        self.last_id.update(|id| id + 1);
        let (id, (sender, reply)) = (self.last_id.get(), oneshot::channel());
        if self.outbox.is_full() {
            let _ = sender.send(Err(LinkError::Backlog));
        } else if self.is_open() {
            self.pending.borrow_mut().insert(id, sender);
            let text = request(&id.into(), method, &params.finish());
            self.outbox.send_request(text, Request { id, method, tool: tool.cloned() });
        }
        Ticket {
            link: self.clone(),
            id,
            reply,
            is_stream: method == "subscriptions/listen",
            is_cancellable: !["initialize", "server/discover"].contains(&method),
        }
    }

    pub(super) fn notify(&self, method: &str, params: &str) {
        self.outbox.send_if_room(notification(method, params));
    }

    pub(super) fn receive(self: &Rc<Self>, frame: Frame) {
        match frame {
            _ if !self.is_open() => {}
            Frame::Message(message) => self.receive_message(message),
            Frame::Batch(messages) => messages
                .into_iter()
                .for_each(|message| self.receive(message.map_or_else(Frame::Unreadable, Frame::Message))),
            Frame::Unreadable(Unreadable { id: Some(id), is_request: true, fault }) => {
                self.outbox.send_if_room(response(Some(&id), Err(&fault)))
            }
            Frame::Unreadable(Unreadable { id: Some(id), fault, .. }) => {
                self.settle(id.as_number(), Err(LinkError::Unreadable(fault.message)))
            }
            // Noise on stdout.
            Frame::Unreadable(_) => {}
        }
    }

    fn receive_message(self: &Rc<Self>, message: Message) {
        match (message.body(), &*message.method()) {
            (Body::Response(id), _) => self.settle(id.raw().trim_matches('"').parse().ok(), Ok(message)),
            (Body::Request(id), "ping") => self.outbox.send_if_room(response(Some(&id), Ok("{}"))),
            (Body::Request(id), _) if !self.has_room_for(&id) => {
                self.outbox.send_if_room(response(Some(&id), Err(&Fault::new(code::INTERNAL, "Too many questions"))));
            }
            (Body::Request(id), _) => {
                let withdrawn = Rc::new(Notify::new());
                self.questions.borrow_mut().insert(id.clone(), withdrawn.clone());
                (self.listener)(ServerEvent::Request(ServerRequest { link: self.clone(), id, message, withdrawn }));
            }
            (Body::Notification, "notifications/cancelled") => {
                let withdrawn =
                    Id::read(message.params().get("requestId")).and_then(|id| self.questions.borrow_mut().remove(&id));
                if let Some(withdrawn) = withdrawn {
                    withdrawn.notify_one();
                }
            }
            (Body::Notification, "notifications/subscriptions/acknowledged") => {
                self.settle(message.params().get("_meta").get(meta::SUBSCRIPTION).raw().parse().ok(), Ok(message));
            }
            (Body::Notification, _) if message.params().raw().len() > limits::NOTIFICATION_BYTES => {}
            (Body::Notification, _) => (self.listener)(ServerEvent::Notification(message)),
        }
    }

    /// Counts one more question.
    fn has_room_for(&self, id: &Id) -> bool {
        let is_current = |(since, _): &(Instant, usize)| since.elapsed() < Duration::from_secs(60);
        let (since, count) = Some(self.asked.get()).filter(is_current).unwrap_or((Instant::now(), 0));
        self.asked.set((since, count + 1));
        let open = self.questions.borrow();
        count < limits::QUESTIONS_A_MINUTE && open.len() < limits::OPEN_QUESTIONS && !open.contains_key(id)
    }

    pub(super) fn settle(&self, id: Option<u64>, reply: Response) {
        let waiting = id.and_then(|id| self.pending.borrow_mut().remove(&id));
        if let Some(waiting) = waiting {
            let _ = waiting.send(reply);
        }
    }

    /// Counts `response` as being inspected until the returned guard is dropped.
    pub fn count_inspection(&self, response: &Message) -> impl Drop {
        let size = response.result().raw().len();
        self.in_inspection.update(|(count, bytes)| (count + 1, bytes + size));
        scopeguard::guard((), move |()| self.in_inspection.update(|(count, bytes)| (count - 1, bytes - size)))
    }

    /// Whether results arrive faster than they are inspected. A lone result of any size holds up no other.
    pub(super) fn is_inspection_behind(&self) -> bool {
        let (count, bytes) = self.in_inspection.get();
        count > 1 && bytes > limits::UNINSPECTED_BYTES
    }

    pub(super) fn awaits(&self, id: u64) -> bool {
        self.pending.borrow().contains_key(&id)
    }

    pub(super) fn awaits_any(&self) -> bool {
        !self.pending.borrow().is_empty()
    }

    /// Retires a server whose sandbox no longer shows things as they are, such as a project folder that was replaced.
    /// Returns false if the sandbox must catch up before the next call.
    pub(super) fn follow_sandbox(self: &Rc<Self>) -> bool {
        let freshness = self.files.get().map_or(Freshness::Current, |files| files.sandbox.freshness());
        if freshness == Freshness::NeedsNewStart {
            self.retire();
        }
        freshness != Freshness::Outdated
    }

    pub(super) fn is_open(&self) -> bool {
        *self.phase.borrow() == Phase::Open
    }

    /// Fails every open call at once.
    pub(super) fn enter(&self, phase: Phase) {
        self.phase.send_modify(|current| *current = phase.max(*current));
        self.pending.borrow_mut().clear();
        self.questions.take().into_values().for_each(|withdrawn| withdrawn.notify_one());
    }

    pub(super) async fn reached(&self, phase: Phase) {
        let _ = self.phase.subscribe().wait_for(|current| *current >= phase).await;
    }

    pub(super) async fn stop(&self) {
        self.enter(Phase::Closed);
        self.reached(Phase::Ended).await;
    }
}

/// A request in flight. Dropped before its answer, it is cancelled.
pub struct Ticket {
    link: Rc<Link>,
    id: u64,
    reply: oneshot::Receiver<Response>,
    /// It stays open after its first reply.
    is_stream: bool,
    is_cancellable: bool,
}

impl Ticket {
    pub fn id(&self) -> u64 {
        self.id
    }

    pub async fn response(&mut self) -> Response {
        let closed = || if self.link.calls.is_retired() { LinkError::Restarted } else { LinkError::Closed };
        (&mut self.reply).await.unwrap_or_else(|_| Err(closed()))
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let was_pending = self.link.pending.borrow_mut().remove(&self.id).is_some();
        if self.is_cancellable && (was_pending || self.is_stream) {
            self.link.notify("notifications/cancelled", &Object::new().raw("requestId", self.id.to_string()).finish());
        }
    }
}
