//! One conversation with a client: takes in its messages and gives each request to its handler.

mod approver;
mod calls;
pub mod client;
mod exchange;
mod form;
mod listeners;
mod lists;
mod methods;
mod resources;
mod router;
mod server_requests;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use tokio::sync::oneshot;
use tokio::task::spawn_local;
use toolweir_policy::servers::catalog::ClientView;
use toolweir_wire::{
    Body, Capabilities, Fault, Frame, Id, Message, Object, Revision, Unreadable, code, notification, request, response,
};

use crate::limits;
use crate::peer::{LogLevel, Peer};
use crate::pipe::backlog::Payload;
use crate::pipe::{Outbox, Outgoing};
use crate::reply::Reply;
use client::Client;
use exchange::{Exchange, Turn};
use listeners::Listener;
use resources::Owners;

pub struct Session {
    pub client: Rc<Client>,
    /// For messages that belong to no request.
    outbox: Outbox,
    names: Vec<String>,
    view: Rc<RefCell<Rc<ClientView>>>,
    /// Set by `initialize`. Requests of either era are taken at any time, as Claude Code needs.
    handshake: Cell<Option<Peer>>,
    open: RefCell<HashMap<Id, Rc<Exchange>>>,
    sent: RefCell<HashMap<u64, oneshot::Sender<Message>>>,
    last_id: Cell<u64>,
    listeners: Rc<RefCell<Vec<Rc<Listener>>>>,
    owners: Rc<RefCell<Owners>>,
    is_closing: Cell<bool>,
}

impl Session {
    /// `names` empty means every server.
    pub fn new(client: Rc<Client>, names: Vec<String>, outbox: Outbox) -> Rc<Self> {
        let catalog = client.engine().catalog();
        let is_aggregated = if names.is_empty() { catalog.servers.len() } else { names.len() } != 1;
        let session = Rc::new(Self {
            view: Rc::new(RefCell::new(Rc::new(ClientView::new(catalog, &names, is_aggregated)))),
            client,
            outbox,
            names,
            handshake: Cell::new(None),
            open: RefCell::default(),
            sent: RefCell::default(),
            last_id: Cell::new(0),
            listeners: Rc::default(),
            owners: Rc::default(),
            is_closing: Cell::new(false),
        });
        session.client.join(&session);
        session
    }

    /// A session whose request ids are its own, and which otherwise follows this one.
    pub fn fork(&self) -> Rc<Self> {
        Rc::new(Self {
            client: self.client.clone(),
            outbox: self.outbox.clone(),
            names: Vec::new(),
            view: self.view.clone(),
            handshake: Cell::new(None),
            open: RefCell::default(),
            sent: RefCell::default(),
            last_id: Cell::new(0),
            listeners: self.listeners.clone(),
            owners: self.owners.clone(),
            is_closing: Cell::new(false),
        })
    }

    pub fn view(&self) -> Rc<ClientView> {
        self.view.borrow().clone()
    }

    pub fn follow_catalog(&self) {
        let view = Rc::new(ClientView::new(self.client.engine().catalog(), &self.names, self.view().is_aggregated));
        let old = self.view.replace(view.clone());
        self.announce_changes(&old, &view);
    }

    /// Whatever answers the frame goes to `reply`.
    pub fn receive(self: &Rc<Self>, frame: Frame, reply: &Outbox) {
        match frame {
            Frame::Message(message) => self.receive_message(message, reply),
            Frame::Unreadable(unreadable) => self.reject(&unreadable, reply),
            Frame::Batch(messages) => self.receive_batch(messages, reply.clone()),
        }
    }

    fn receive_message(self: &Rc<Self>, message: Message, reply: &Outbox) {
        match message.body() {
            Body::Request(id) => {
                if let Err(fault) = self.receive_request(id.clone(), message, reply) {
                    reply.respond(response(Some(&id), Err(&fault)));
                }
            }
            Body::Notification => self.receive_notification(&message),
            Body::Response(id) => {
                let waiting = id.raw().parse().ok().and_then(|id| self.sent.borrow_mut().remove(&id));
                if let Some(waiting) = waiting {
                    let _ = waiting.send(message);
                }
            }
        }
    }

    fn reject(&self, unreadable: &Unreadable, reply: &Outbox) {
        match &unreadable.id {
            // A broken answer to a question of ours is no answer.
            Some(id)
                if !unreadable.is_request
                    && id.as_number().is_some_and(|id| self.sent.borrow_mut().remove(&id).is_some()) => {}
            id => reply.respond(response(id.as_ref(), Err(&unreadable.fault))),
        }
    }

    /// Each element is judged by itself, and no array is ever forwarded.
    fn receive_batch(self: &Rc<Self>, messages: Vec<Result<Message, Unreadable>>, reply: Outbox) {
        let (collector, mut collected) = Outbox::to_client(&self.client.backlog);
        let mut expected = 0;
        for message in messages {
            expected +=
                usize::from(message.as_ref().map_or(true, |message| matches!(message.body(), Body::Request(_))));
            self.receive(message.map_or_else(Frame::Unreadable, Frame::Message), &collector);
        }
        drop(collector);
        spawn_local(async move {
            let mut responses = Vec::new();
            while responses.len() < expected
                && let Some(outgoing) = collected.next().await
            {
                if outgoing.is_response { responses.push(outgoing.text) } else { reply.pass_on(outgoing) }
            }
            if !responses.is_empty() {
                reply.pass_on(Outgoing { text: Payload::array(responses), is_response: true, request: None });
            }
        });
    }

    fn receive_request(self: &Rc<Self>, id: Id, message: Message, reply: &Outbox) -> Result<(), Fault> {
        if self.open.borrow().contains_key(&id) {
            return Err(Fault::new(code::INVALID_REQUEST, "A request with this id is still open"));
        }
        let peer = self.peer_of(&message)?;
        // Codex names its conversation in each call.
        let conversation =
            ["threadId", "sessionId"].into_iter().find_map(|key| message.params().get("_meta").get(key).as_str());
        if let Some(id) = conversation.filter(|id| id.len() <= 128) {
            self.client.caller().note_conversation(&id);
        }
        let token = Id::read(message.params().get("_meta").get("progressToken"));
        let turn = Turn {
            id: Some(id.clone()),
            outbox: reply.clone(),
            progress_token: token.map(|token| token.raw().into()).unwrap_or_default(),
        };
        if peer.revision.is_modern() && message.params().get("requestState").is_present() {
            return Exchange::resume(self, message, peer, turn);
        }
        if self.open.borrow().len() + self.client.parked.borrow().len() >= limits::CALLS_IN_FLIGHT {
            return Err(Fault::new(
                code::REFUSED,
                format!("More than {} requests are open. Wait for some to finish", limits::CALLS_IN_FLIGHT),
            ));
        }
        let exchange = Exchange::new(self.clone(), Some(message), peer, turn);
        self.remember(id, exchange.clone());
        spawn_local(async move {
            // A panic, perhaps in a library that reads a hostile schema, ends this call and no other.
            let _unanswered = scopeguard::guard_on_unwind((), |()| {
                exchange.finish(Reply::fault(Fault::new(code::INTERNAL, "Toolweir failed on this request")))
            });
            tokio::select! {
                biased;
                // Dropping the handler withdraws whatever it has asked of the client or a server.
                () = exchange.cancelled.notified() => drop(exchange.end_turn()),
                outcome = methods::handle(&exchange) => exchange.finish(outcome.unwrap_or_else(|failure| failure.into_reply(&exchange))),
            }
        });
        Ok(())
    }

    fn peer_of(self: &Rc<Self>, message: &Message) -> Result<Peer, Fault> {
        let params = message.params();
        if message.method() == "initialize" {
            let revision = Revision::for_handshake(&params.get("protocolVersion").as_str().unwrap_or_default());
            let peer = Peer { revision, capabilities: Capabilities::read(params.get("capabilities")), log_level: None };
            if self.handshake.replace(Some(peer)).is_none() {
                self.listen_for_changes();
            }
            return Ok(peer);
        }
        // `ping` is allowed before the handshake.
        let unknown = Peer { revision: Revision::NEWEST_LEGACY, capabilities: Capabilities::NONE, log_level: None };
        let peer = Peer::read(message)?.or(self.handshake.get()).or((message.method() == "ping").then_some(unknown));
        peer.ok_or_else(|| {
            Fault::invalid_params(
                "Send `initialize` first, or name the protocol version and client capabilities in `_meta`",
            )
        })
    }

    fn receive_notification(&self, message: &Message) {
        match &*message.method() {
            "notifications/cancelled" => {
                Id::read(message.params().get("requestId")).iter().for_each(|id| self.cancel(id))
            }
            "notifications/roots/list_changed" => {
                self.client.upstreams().iter().for_each(|upstream| upstream.roots_changed())
            }
            _ => {}
        }
    }

    pub fn cancel(&self, id: &Id) {
        if let Some(exchange) = self.open.borrow().get(id) {
            exchange.cancelled.notify_one();
        }
    }

    fn remember(&self, id: Id, exchange: Rc<Exchange>) {
        self.open.borrow_mut().insert(id, exchange);
    }

    fn forget(&self, id: &Id) {
        self.open.borrow_mut().remove(id);
    }

    fn set_log_level(&self, level: LogLevel) {
        self.handshake.update(|peer| peer.map(|peer| Peer { log_level: Some(level), ..peer }));
    }

    /// An exchange for putting a server's question to a legacy client, on `reply` or outside any request.
    fn exchange_for_question(self: &Rc<Self>, reply: Option<Outbox>) -> Option<Rc<Exchange>> {
        let turn =
            Turn { id: None, outbox: reply.unwrap_or_else(|| self.outbox.clone()), progress_token: String::new() };
        Some(Exchange::new(self.clone(), None, self.handshake.get()?, turn))
    }

    pub fn send_request(self: &Rc<Self>, reply: &Outbox, method: &str, params: &str) -> SentRequest {
        self.last_id.update(|id| id + 1);
        let (id, (sender, response)) = (self.last_id.get(), oneshot::channel());
        if !self.is_closing() {
            self.sent.borrow_mut().insert(id, sender);
            reply.send(request(&id.into(), method, params));
        }
        SentRequest { session: self.clone(), reply: reply.clone(), id, response }
    }

    /// The client has gone: nothing that waits for its answer or the user's may go on.
    pub fn close(&self) {
        self.is_closing.set(true);
        self.sent.borrow_mut().clear();
        let open = self.open.borrow();
        let listening = open.values().filter(|exchange| {
            exchange.request.as_ref().is_some_and(|request| request.method() == "subscriptions/listen")
        });
        listening.for_each(|exchange| exchange.cancelled.notify_one());
    }

    pub fn is_closing(&self) -> bool {
        self.is_closing.get() || self.client.owner.is_closing.get()
    }

    pub fn is_idle(&self) -> bool {
        self.open.borrow().is_empty()
    }
}

/// A request to a legacy client. Dropped unanswered, it is cancelled, which closes the client's dialog.
pub struct SentRequest {
    session: Rc<Session>,
    reply: Outbox,
    id: u64,
    response: oneshot::Receiver<Message>,
}

impl SentRequest {
    pub async fn response(&mut self) -> Option<Message> {
        (&mut self.response).await.ok()
    }
}

impl Drop for SentRequest {
    fn drop(&mut self) {
        if self.session.sent.borrow_mut().remove(&self.id).is_some() {
            self.reply.send(notification(
                "notifications/cancelled",
                &Object::new().raw("requestId", self.id.to_string()).finish(),
            ));
        }
    }
}
