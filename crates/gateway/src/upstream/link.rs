//! One connection to one server: gives requests their ids and matches responses to them.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, oneshot, watch};
use toolweir_policy::Permit;
use toolweir_policy::servers::catalog::Tool;
use toolweir_wire::{
    Body, Capabilities, Fault, Frame, Id, Json, Message, Object, Revision, Unreadable, code, meta, notification,
    request, response,
};

use super::handover::Calls;
use crate::IDENTITY;
use crate::limits;
use crate::pipe::{Outbox, Request};
use crate::session::exchange::{Exchange, LogLevel};
use crate::upstream::files::Files;

pub struct Link {
    outbox: Outbox,
    revision: Cell<Revision>,
    capabilities: Capabilities,
    pub calls: Calls,
    last_id: Cell<u64>,
    pending: RefCell<HashMap<u64, oneshot::Sender<Reply>>>,
    /// The server's open questions, each with the signal that withdraws it.
    questions: RefCell<HashMap<Id, Rc<Notify>>>,
    /// When the present minute began, and the questions in it.
    asked: Cell<(Instant, usize)>,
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

pub(super) type Reply = Result<Message, LinkError>;
pub(super) type Listener = Rc<dyn Fn(Unasked)>;

pub enum Unasked {
    Notification(Message),
    Question(ServerQuestion),
    Sandbox(toolweir_sandbox::Event),
    /// A sentence about its files, for the user.
    Notice(String),
    /// The values that the server was started with.
    Secrets(Vec<String>),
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

    /// The only way for a client's call to reach a server. `extra` holds the server's own cursor or state, and answers to its questions.
    pub fn forward(
        self: &Rc<Self>,
        permit: &Permit,
        extra: Object,
        exchange: &Exchange,
        meta_keys: &[String],
    ) -> Ticket {
        // Clients put session ids, model names and workspace paths in `_meta`, which no server needs.
        let theirs = exchange.request.as_ref().map_or(Json::ABSENT, |request| request.params().get("_meta"));
        let is_passed = |key: Json<'_>| {
            meta_keys.iter().any(|wanted| {
                key.is(wanted) && wanted != "progressToken" && !wanted.starts_with("io.modelcontextprotocol/")
            })
        };
        let mut fields = theirs
            .members()
            .filter(|(key, _)| is_passed(*key))
            .fold(Object::new(), |fields, (key, value)| fields.raw(key.escaped().unwrap_or_default(), value.raw()));
        if exchange.wants_progress() {
            fields = fields.raw("progressToken", (self.last_id.get() + 1).to_string());
        }
        let peer = exchange.peer();
        let log_level = peer.log_level.or(peer.wants_log(LogLevel::LOWEST).then_some(LogLevel::LOWEST));
        let fields = self.stamped(fields, peer.capabilities, log_level);
        self.send(permit.method().as_str(), permit.params().joined(extra).unless_empty("_meta", fields), permit.tool())
    }

    /// For the gateway's own requests.
    pub(super) fn request(self: &Rc<Self>, method: &'static str, params: Object) -> Ticket {
        self.send(method, params.unless_empty("_meta", self.stamped(Object::new(), self.capabilities, None)), None)
    }

    pub(super) fn send(self: &Rc<Self>, method: &'static str, params: Object, tool: Option<&Rc<Tool>>) -> Ticket {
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
        self.outbox.offer(notification(method, params));
    }

    fn stamped(&self, fields: Object, capabilities: Capabilities, log_level: Option<LogLevel>) -> Object {
        let revision = self.revision();
        if !revision.is_modern() {
            return fields;
        }
        let fields = fields
            .string(meta::VERSION, revision.as_str())
            .raw(meta::CAPABILITIES, capabilities.declare(revision))
            .raw(meta::CLIENT_INFO, IDENTITY);
        log_level.into_iter().fold(fields, |fields, level| fields.string(meta::LOG_LEVEL, level.as_str()))
    }

    pub(super) fn receive(self: &Rc<Self>, frame: Frame) {
        match frame {
            _ if !self.is_open() => {}
            Frame::Message(message) => self.receive_message(message),
            Frame::Batch(messages) => messages
                .into_iter()
                .for_each(|message| self.receive(message.map_or_else(Frame::Unreadable, Frame::Message))),
            Frame::Unreadable(Unreadable { id: Some(id), is_request: true, fault }) => {
                self.outbox.offer(response(Some(&id), Err(&fault)))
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
            (Body::Request(id), "ping") => self.outbox.offer(response(Some(&id), Ok("{}"))),
            (Body::Request(id), _) if !self.has_room_for(&id) => {
                self.outbox.offer(response(Some(&id), Err(&Fault::new(code::INTERNAL, "Too many questions"))));
            }
            (Body::Request(id), _) => {
                let withdrawn = Rc::new(Notify::new());
                self.questions.borrow_mut().insert(id.clone(), withdrawn.clone());
                (self.listener)(Unasked::Question(ServerQuestion { link: self.clone(), id, message, withdrawn }));
            }
            (Body::Notification, "notifications/cancelled") => {
                let withdrawn =
                    Id::read(message.params().get("requestId")).and_then(|id| self.questions.borrow_mut().remove(&id));
                withdrawn.inspect(|withdrawn| withdrawn.notify_one());
            }
            (Body::Notification, "notifications/subscriptions/acknowledged") => {
                self.settle(message.params().get("_meta").get(meta::SUBSCRIPTION).raw().parse().ok(), Ok(message));
            }
            (Body::Notification, _) if message.params().raw().len() > limits::NOTIFICATION_BYTES => {}
            (Body::Notification, _) => (self.listener)(Unasked::Notification(message)),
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

    pub(super) fn settle(&self, id: Option<u64>, reply: Reply) {
        let waiting = id.and_then(|id| self.pending.borrow_mut().remove(&id));
        let _ = waiting.map(|waiting| waiting.send(reply));
    }

    pub(super) fn awaits(&self, id: u64) -> bool {
        self.pending.borrow().contains_key(&id)
    }

    pub(super) fn awaits_any(&self) -> bool {
        !self.pending.borrow().is_empty()
    }

    /// Retires a server whose sandbox no longer shows things as they are, such as a project folder that was replaced.
    pub(super) fn follow_sandbox(self: &Rc<Self>) {
        if self.files.get().is_some_and(|files| !files.sandbox.refresh()) {
            self.retire();
        }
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
    reply: oneshot::Receiver<Reply>,
    /// It stays open after its first reply.
    is_stream: bool,
    is_cancellable: bool,
}

impl Ticket {
    pub fn id(&self) -> u64 {
        self.id
    }

    pub async fn response(&mut self) -> Reply {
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

/// A legacy server's request. It always gets an answer, if only an error when it is dropped.
pub struct ServerQuestion {
    link: Rc<Link>,
    id: Id,
    pub message: Message,
    pub withdrawn: Rc<Notify>,
}

impl ServerQuestion {
    /// Neither answered nor withdrawn. A later question may have taken its id.
    pub fn is_open(&self) -> bool {
        self.link.questions.borrow().get(&self.id).is_some_and(|open| Rc::ptr_eq(open, &self.withdrawn))
    }

    pub fn answer(&self, outcome: Result<&str, &Fault>) {
        if self.is_open() {
            self.link.questions.borrow_mut().remove(&self.id);
            // A legacy server does not know the modern code.
            let translated =
                outcome.err().filter(|fault| fault.code == code::MISSING_CAPABILITY).map(|_| Fault::method_not_found());
            self.link.outbox.offer(response(Some(&self.id), translated.as_ref().map_or(outcome, Err)));
        }
    }
}

impl Drop for ServerQuestion {
    fn drop(&mut self) {
        self.answer(Err(&crate::session::exchange::unanswered()));
    }
}
