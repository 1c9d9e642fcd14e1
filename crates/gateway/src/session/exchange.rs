//! One request of the client's, from its arrival to its answer.
//!
//! A 2026-07-28 client answers questions by sending its request again. The exchange outlives those turns,
//! so the code that handles a call reads the same for both eras, and a parked call is never sent twice.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use tokio::sync::{Notify, oneshot};
use toolweir_policy::class::{Class, Returns};
use toolweir_sandbox::LocalWatch;
use toolweir_store::random_hex;
use toolweir_wire::{
    Capabilities, Capability, Digest, Doc, Fault, Id, Message, Object, Revision, code, meta, response,
};

use crate::limits;
use crate::pipe::Outbox;
use crate::session::Session;
use crate::upstream::ServerQuestion;

pub struct Exchange {
    pub session: Rc<Session>,
    /// None for an exchange that only carries a server's question.
    pub request: Option<Message>,
    pub cancelled: Notify,
    /// The id under which the server knows the call; 0 until it is forwarded.
    pub upstream_id: Cell<u64>,
    /// The class and the name of the forwarded call, which its notifications take.
    pub class: Cell<Option<Class>>,
    /// Set if a connection to a local service makes what the call returns private.
    pub local_watch: RefCell<Option<LocalWatch>>,
    pub subject: RefCell<String>,
    /// The private sources that the user has let this call follow. Answers to its questions may follow them too.
    pub consented: RefCell<Vec<String>>,
    peer: Cell<Peer>,
    /// Empty while parked, and once answered.
    turn: RefCell<Option<Turn>>,
    questions: RefCell<VecDeque<ServerQuestion>>,
    questioned: Notify,
}

/// What the client said of itself, in its handshake or in this request.
#[derive(Debug, Clone, Copy)]
pub struct Peer {
    pub revision: Revision,
    pub capabilities: Capabilities,
    pub log_level: Option<LogLevel>,
}

/// A request that is waiting for its response.
#[derive(Clone)]
pub struct Turn {
    pub id: Option<Id>,
    pub reply: Outbox,
    /// JSON text, or empty.
    pub progress_token: String,
}

pub struct Parked {
    binding: Digest,
    resume: oneshot::Sender<(Message, Peer, Turn)>,
}

pub struct Ask {
    pub key: String,
    pub method: &'static str,
    pub params: String,
}

pub type Answer = Result<Doc, Fault>;

impl Exchange {
    pub fn new(session: Rc<Session>, request: Option<Message>, peer: Peer, turn: Turn) -> Rc<Self> {
        Rc::new(Self {
            session,
            request,
            cancelled: Notify::new(),
            upstream_id: Cell::new(0),
            class: Cell::new(None),
            local_watch: RefCell::default(),
            subject: RefCell::default(),
            consented: RefCell::default(),
            peer: Cell::new(peer),
            turn: RefCell::new(Some(turn)),
            questions: RefCell::default(),
            questioned: Notify::new(),
        })
    }

    /// `returns`, and private too if the server has had a connection to a local service open during the call.
    pub fn returns_so_far(&self, returns: Returns) -> Returns {
        let is_local = self.local_watch.borrow().as_ref().is_some_and(LocalWatch::has_seen_any);
        Returns { private: returns.private || is_local, ..returns }
    }

    /// The class of what the server sends now for this call.
    pub fn class_so_far(&self) -> Option<Class> {
        self.class.get().map(|class| Class { returns: self.returns_so_far(class.returns), ..class })
    }

    pub fn peer(&self) -> Peer {
        self.peer.get()
    }

    pub fn turn(&self) -> Option<Turn> {
        self.turn.borrow().clone()
    }

    pub fn wants_progress(&self) -> bool {
        self.turn.borrow().as_ref().is_some_and(|turn| !turn.progress_token.is_empty())
    }

    /// Whether the client can be asked, now, a question that needs `capability`.
    pub fn can_ask(&self, capability: Capability) -> bool {
        let may_be_repeated =
            |request: &Message| ["tools/call", "prompts/get", "resources/read"].contains(&&*request.method());
        let peer = self.peer();
        peer.capabilities.has(capability)
            && (!peer.revision.is_modern() || self.request.as_ref().is_some_and(may_be_repeated))
    }

    pub fn finish(&self, outcome: Result<&str, &Fault>) {
        if let Some(Turn { id: Some(id), reply, .. }) = self.end_turn() {
            reply.respond(response(Some(&id), outcome));
        }
    }

    pub fn end_turn(&self) -> Option<Turn> {
        let turn = self.turn.take()?;
        turn.id.iter().for_each(|id| self.session.forget(id));
        Some(turn)
    }

    /// Puts questions to the client, and gives their answers in the same order.
    pub async fn ask(self: &Rc<Self>, asks: &[Ask]) -> Vec<Answer> {
        if self.peer().revision.is_modern() {
            return self.ask_by_parking(asks).await;
        }
        let Some(Turn { reply, .. }) = self.turn() else { return asks.iter().map(|_| Err(unanswered())).collect() };
        let mut sent: Vec<_> =
            asks.iter().map(|ask| self.session.send_request(&reply, ask.method, &ask.params)).collect();
        let mut answers = Vec::new();
        for request in &mut sent {
            answers.push(match request.response().await {
                Some(message) if message.error().is_present() => Err(Fault::read(message.error())),
                Some(message) => Doc::parse(message.result().raw()).map_err(|_| unanswered()),
                None => Err(unanswered()),
            });
        }
        answers
    }

    pub async fn ask_one(self: &Rc<Self>, ask: Ask) -> Answer {
        self.ask(&[ask]).await.pop().unwrap_or_else(|| Err(unanswered()))
    }

    async fn ask_by_parking(self: &Rc<Self>, asks: &[Ask]) -> Vec<Answer> {
        let client = &self.session.client;
        // The handle is random and single-use, and all state stays here, so there is nothing for a client to forge.
        let handle = random_hex(16);
        let (resume, resumed) = oneshot::channel();
        let binding = self.request.as_ref().map(binding).unwrap_or_default();
        client.parked.borrow_mut().insert(handle.clone(), Parked { binding, resume });
        let requests = asks.iter().fold(Object::new(), |requests, ask| {
            requests.raw(&ask.key, Object::new().string("method", ask.method).raw("params", &ask.params).finish())
        });
        let result = Object::new().string("resultType", "input_required").unless_empty("inputRequests", requests);
        self.finish(Ok(&result.string("requestState", &handle).finish()));

        let Ok(Ok((retry, peer, turn))) = tokio::time::timeout(limits::PARKED, resumed).await else {
            client.parked.borrow_mut().remove(&handle);
            self.cancelled.notify_one();
            return std::future::pending().await;
        };
        turn.id.iter().for_each(|id| self.session.remember(id.clone(), self.clone()));
        self.peer.set(peer);
        self.turn.replace(Some(turn));
        let answer =
            |ask: &Ask| Some(retry.params().get("inputResponses").get(&ask.key)).filter(|answer| answer.is_object());
        asks.iter()
            .map(|ask| answer(ask).and_then(|answer| Doc::parse(answer.raw()).ok()).ok_or_else(unanswered))
            .collect()
    }

    /// Hands a repeated request to the call that was parked for it.
    pub fn resume(session: &Session, retry: Message, peer: Peer, turn: Turn) -> Result<(), Fault> {
        let stale = || {
            Fault::invalid_params(
                "This requestState is unknown, used, expired or for another request. The request was not run again",
            )
        };
        let handle = retry.params().get("requestState").as_str().ok_or_else(stale)?.into_owned();
        let mut parked = session.client.parked.borrow_mut();
        parked.get(&handle).filter(|parked| parked.binding == binding(&retry)).ok_or_else(stale)?;
        parked.remove(&handle).and_then(|parked| parked.resume.send((retry, peer, turn)).ok()).ok_or_else(stale)
    }

    pub fn pose(&self, question: ServerQuestion) {
        self.questions.borrow_mut().retain(ServerQuestion::is_open);
        self.questions.borrow_mut().push_back(question);
        self.questioned.notify_one();
    }

    pub async fn next_question(&self) -> ServerQuestion {
        loop {
            if let Some(question) = self.questions.borrow_mut().pop_front() {
                return question;
            }
            self.questioned.notified().await;
        }
    }
}

/// What a repeated request must share with the first.
fn binding(request: &Message) -> Digest {
    let part =
        |key| Some(request.params().get(key)).filter(|json| !["null", "{}"].contains(&json.raw()) && json.is_present());
    let [name, uri, arguments] =
        ["name", "uri", "arguments"].map(|key| part(key).map(Digest::of_value).unwrap_or_default());
    Digest::of(&[request.method().as_bytes(), &name.0, &uri.0, &arguments.0])
}

pub fn unanswered() -> Fault {
    Fault::new(code::INTERNAL, "The client did not answer")
}

impl Peer {
    /// What a request says of its sender, if it is a 2026-07-28 request.
    pub fn read(request: &Message) -> Result<Option<Self>, Fault> {
        let fields = request.params().get("_meta");
        let Some(version) = fields.get(meta::VERSION).as_str() else { return Ok(None) };
        let revision = Revision::parse(&version).ok_or_else(|| Revision::unsupported(&version))?;
        if !fields.get(meta::CAPABILITIES).is_object() {
            return Err(Fault::invalid_params(format!("`_meta` lacks `{}`", meta::CAPABILITIES)));
        }
        let capabilities = Capabilities::read(fields.get(meta::CAPABILITIES));
        Ok(Some(Self { revision, capabilities, log_level: LogLevel::read(fields.get(meta::LOG_LEVEL)) }))
    }

    pub fn wants_log(&self, level: LogLevel) -> bool {
        self.log_level.map_or(!self.revision.is_modern(), |least| level >= least)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogLevel(usize);

impl LogLevel {
    const NAMES: [&str; 8] = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
    pub const LOWEST: Self = Self(0);

    pub fn read(json: toolweir_wire::Json<'_>) -> Option<Self> {
        Self::NAMES.iter().position(|name| json.is(name)).map(Self)
    }

    pub fn as_str(self) -> &'static str {
        Self::NAMES[self.0]
    }
}
