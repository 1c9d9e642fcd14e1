//! One request of the client's, from its arrival to its answer.
//!
//! A 2026-07-28 client answers questions by sending its request again. The exchange outlives those turns,
//! so the code that handles a call reads the same for both eras, and a parked call is never sent twice.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use tokio::sync::{Notify, oneshot};
use toolweir_engine::{Caller, Engine, LocalSighting, LocalWatch};
use toolweir_policy::access::CallBudget;
use toolweir_policy::class::Returns;
use toolweir_store::random_hex;
use toolweir_wire::{Capability, Digest, Doc, Fault, Id, Json, Message};

use super::Session;
use crate::limits;
use crate::peer::Peer;
use crate::pipe::Outbox;
use crate::reply::{ClientRequest, Recipient, Reply};
use crate::upstream::{Sender, ServerRequest, no_answer};

pub struct Exchange {
    pub session: Rc<Session>,
    /// `None` for an exchange that only carries a server's question.
    pub request: Option<Message>,
    pub cancelled: Notify,
    /// The id under which the server knows the call, once it is forwarded.
    pub upstream_id: Cell<Option<u64>>,
    pub is_permitted: Cell<bool>,
    pub forwarded: RefCell<Option<Forwarded>>,
    /// The private sources that the user has let this call follow. Answers to its questions may follow them too.
    pub consented: RefCell<Vec<String>>,
    /// The dialogs about hosts and paths that it may still raise.
    pub access_budget: Cell<CallBudget>,
    /// Whether the paths that its call names have been compared with the grants.
    pub has_checked_paths: Cell<bool>,
    peer: Cell<Peer>,
    /// Empty while parked, and once answered.
    turn: RefCell<Option<Turn>>,
    server_requests: RefCell<VecDeque<ServerRequest>>,
    has_server_request: Notify,
}

/// A call that has gone to its server. What the server sends meanwhile counts as that call's result does.
pub struct Forwarded {
    pub tool: String,
    pub returns: Returns,
    /// Set if a connection to a local service makes what the call returns private.
    pub local_watch: Option<LocalWatch>,
}

/// A request that is waiting for its response.
#[derive(Clone)]
pub struct Turn {
    pub id: Option<Id>,
    pub outbox: Outbox,
    /// JSON text, or empty.
    pub progress_token: String,
}

/// A call that waits for a 2026-07-28 client to repeat its request with answers.
pub struct Parked {
    binding: Digest,
    resume: oneshot::Sender<(Message, Peer, Turn)>,
}

impl Exchange {
    pub fn new(session: Rc<Session>, request: Option<Message>, peer: Peer, turn: Turn) -> Rc<Self> {
        Rc::new(Self {
            session,
            request,
            cancelled: Notify::new(),
            upstream_id: Cell::new(None),
            is_permitted: Cell::new(false),
            forwarded: RefCell::default(),
            consented: RefCell::default(),
            access_budget: Cell::default(),
            has_checked_paths: Cell::new(false),
            peer: Cell::new(peer),
            turn: RefCell::new(Some(turn)),
            server_requests: RefCell::default(),
            has_server_request: Notify::new(),
        })
    }

    /// An exchange that carries a server's question to a legacy client on this one's stream. If the question is known
    /// to belong to this call, it takes the call's labels and consent.
    pub fn beside(&self, belongs_to_call: bool) -> Option<Rc<Self>> {
        let other = self.session.exchange_for_question(self.turn().map(|turn| turn.outbox))?;
        if belongs_to_call {
            let inherit = |returns| Forwarded { tool: String::new(), returns, local_watch: None };
            other.forwarded.replace(self.returns_so_far().map(inherit));
            other.consented.replace(self.consented.borrow().clone());
        }
        Some(other)
    }

    pub fn caller(&self) -> &Caller {
        self.session.client.caller()
    }

    pub fn engine(&self) -> &Rc<Engine> {
        self.session.client.engine()
    }

    /// The server's connections to local services that bear on this call so far, if those count for it.
    pub fn local_connections(&self) -> LocalSighting {
        let forwarded = self.forwarded.borrow();
        forwarded
            .as_ref()
            .and_then(|forwarded| forwarded.local_watch.as_ref())
            .map(LocalWatch::look)
            .unwrap_or_default()
    }

    /// The labels of what the server sends now for this call, once it is forwarded.
    pub fn returns_so_far(&self) -> Option<Returns> {
        let returns = self.forwarded.borrow().as_ref()?.returns;
        Some(Returns { private: returns.private || self.local_connections().is_private(), ..returns })
    }

    pub fn peer(&self) -> Peer {
        self.peer.get()
    }

    pub fn turn(&self) -> Option<Turn> {
        self.turn.borrow().clone()
    }

    /// Whether the client has no request open for it, as while it answers a question.
    pub fn is_parked(&self) -> bool {
        self.turn.borrow().is_none()
    }

    pub fn sender(&self) -> Sender<'_> {
        Sender {
            peer: self.peer(),
            meta: self.request.as_ref().map_or(Json::ABSENT, |request| request.params().get("_meta")),
            wants_progress: self.turn.borrow().as_ref().is_some_and(|turn| !turn.progress_token.is_empty()),
        }
    }

    /// Has `make` write the reply for this request and its client.
    pub fn reply_with(&self, make: impl FnOnce(&Recipient<'_>) -> Reply) -> Reply {
        let method = self.request.as_ref().map(Message::method).unwrap_or_default();
        make(&Recipient { view: &self.session.view(), peer: self.peer(), method: &method })
    }

    /// Whether the client can be asked, now, a question that needs `capability`.
    pub fn can_ask(&self, capability: Capability) -> bool {
        let peer = self.peer();
        peer.capabilities.has(capability) && (!peer.revision.is_modern() || self.is_call())
    }

    /// Whether it is a request that a client makes for the model or the user, and may repeat with answers.
    pub fn is_call(&self) -> bool {
        let methods = ["tools/call", "prompts/get", "resources/read"];
        self.request.as_ref().is_some_and(|request| methods.contains(&&*request.method()))
    }

    /// Answers the client's request. This is the only way to do that.
    pub fn finish(&self, reply: Reply) {
        if let Some(Turn { id: Some(id), outbox, .. }) = self.end_turn() {
            outbox.respond(reply.into_response(&id));
        }
    }

    pub fn end_turn(&self) -> Option<Turn> {
        let turn = self.turn.take()?;
        if let Some(id) = &turn.id {
            self.session.forget(id);
        }
        Some(turn)
    }

    /// Puts questions to the client, and gives their answers in the same order.
    pub async fn ask(self: &Rc<Self>, asks: &[ClientRequest]) -> Vec<Result<Doc, Fault>> {
        if self.peer().revision.is_modern() {
            return self.ask_by_parking(asks).await;
        }
        // The client answers a request for roots by itself, so there is no waiting for one that stays silent.
        let answers = match asks.iter().all(ClientRequest::is_for_roots) {
            true => tokio::time::timeout(limits::ROOTS, self.ask_by_requests(asks)).await.ok().flatten(),
            false => self.ask_by_requests(asks).await,
        };
        answers.unwrap_or_else(|| asks.iter().map(|_| Err(no_answer())).collect())
    }

    pub async fn ask_one(self: &Rc<Self>, ask: ClientRequest) -> Result<Doc, Fault> {
        self.ask(&[ask]).await.pop().unwrap_or_else(|| Err(no_answer()))
    }

    async fn ask_by_requests(&self, asks: &[ClientRequest]) -> Option<Vec<Result<Doc, Fault>>> {
        let outbox = self.turn()?.outbox;
        let mut sent: Vec<_> =
            asks.iter().map(|ask| self.session.send_request(&outbox, ask.method, &ask.params)).collect();
        let mut answers = Vec::new();
        for request in &mut sent {
            answers.push(match request.response().await {
                Some(message) if message.error().is_present() => Err(Fault::read(message.error())),
                Some(message) => Doc::parse(message.result().raw()).map_err(|_| no_answer()),
                None => Err(no_answer()),
            });
        }
        Some(answers)
    }

    async fn ask_by_parking(self: &Rc<Self>, asks: &[ClientRequest]) -> Vec<Result<Doc, Fault>> {
        let client = &self.session.client;
        // The handle is random and single-use, and all state stays here, so there is nothing for a client to forge.
        let handle = random_hex(16);
        let (resume, resumed) = oneshot::channel();
        let binding = self.request.as_ref().map(binding).unwrap_or_default();
        client.parked.borrow_mut().insert(handle.clone(), Parked { binding, resume });
        self.finish(Reply::input_required(asks, &handle));

        let Ok(Ok((retry, peer, turn))) = tokio::time::timeout(limits::PARKED, resumed).await else {
            client.parked.borrow_mut().remove(&handle);
            self.cancelled.notify_one();
            return std::future::pending().await;
        };
        if let Some(id) = &turn.id {
            self.session.remember(id.clone(), self.clone());
        }
        self.peer.set(peer);
        self.turn.replace(Some(turn));
        let answer = |ask: &ClientRequest| {
            Some(retry.params().get("inputResponses").get(&ask.key)).filter(|answer| answer.is_object())
        };
        asks.iter()
            .map(|ask| answer(ask).and_then(|answer| Doc::parse(answer.raw()).ok()).ok_or_else(no_answer))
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

    /// Has the call put a legacy server's question to its modern client.
    pub fn carry(&self, request: ServerRequest) {
        let mut requests = self.server_requests.borrow_mut();
        requests.retain(ServerRequest::is_open);
        requests.push_back(request);
        self.has_server_request.notify_one();
    }

    pub async fn next_server_request(&self) -> ServerRequest {
        loop {
            if let Some(request) = self.server_requests.borrow_mut().pop_front() {
                return request;
            }
            self.has_server_request.notified().await;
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
