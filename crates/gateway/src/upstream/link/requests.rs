//! Every request that a server can be sent. What a client or a model has written leaves only with an [`Authorized`].

use std::rc::Rc;

use toolweir_engine::Authorized;
use toolweir_policy::decide::disclosure::forwarded_meta;
use toolweir_policy::pins::lock::ListKind;
use toolweir_wire::{Capabilities, Json, Object, Revision, array, meta, quote};

use super::{ClientAnswer, Link, Ticket};
use crate::IDENTITY;
use crate::peer::{LogLevel, Peer};
use crate::upstream::pager::Pager;

/// The client's side of a forwarded call.
pub struct Sender<'a> {
    pub peer: Peer,
    /// The `_meta` of its request.
    pub meta: Json<'a>,
    pub wants_progress: bool,
}

/// What a request adds to its call: the server's own cursor or state, and answers to its questions.
#[derive(Default)]
pub struct Continuation(Object);

impl Continuation {
    pub fn page(pager: &Pager) -> Self {
        Self(Object::new().raw("cursor", &pager.cursor))
    }

    /// Answers a 2026-07-28 server's `input_required` result. The keys are the server's own, still escaped.
    pub fn round(result: Json<'_>, answers: Vec<(&str, ClientAnswer)>) -> Self {
        let answers = answers.into_iter().fold(Object::new(), |all, (key, answer)| all.raw(key, answer.into_json()));
        Self(Object::only(result, &["requestState"]).unless_empty("inputResponses", answers))
    }
}

/// The gateway's own requests, which hold nothing that a model has written.
pub enum OwnRequest<'a> {
    Discover,
    Initialize,
    List(ListKind, &'a Pager),
    SetLogLevel(LogLevel),
    ListenForChanges,
}

impl Link {
    /// Sends a client's call. This is the only way to do that, and it takes the engine's proof:
    ///
    /// ```
    /// # use {std::rc::Rc, toolweir_engine::Authorized, toolweir_gateway::{Continuation, Link, Sender}};
    /// fn send(link: &Rc<Link>, call: &Authorized, sender: Sender<'_>) {
    ///     link.forward(call, Continuation::default(), sender);
    /// }
    /// ```
    ///
    /// A call that has not been through the engine cannot be sent:
    ///
    /// ```compile_fail
    /// # use {std::rc::Rc, toolweir_policy::Call, toolweir_gateway::{Continuation, Link, Sender}};
    /// fn send(link: &Rc<Link>, call: &Call<'_>, sender: Sender<'_>) {
    ///     link.forward(call, Continuation::default(), sender);
    /// }
    /// ```
    pub fn forward(self: &Rc<Self>, call: &Authorized, continuation: Continuation, sender: Sender<'_>) -> Ticket {
        let (permit, peer) = (call.permit(), sender.peer);
        let mut fields = forwarded_meta(&call.server().settings, sender.meta);
        if sender.wants_progress {
            fields = fields.raw("progressToken", (self.last_id.get() + 1).to_string());
        }
        let log_level = peer.log_level.or(peer.wants_log(LogLevel::LOWEST).then_some(LogLevel::LOWEST));
        let fields = self.with_revision(fields, peer.capabilities, log_level);
        let params = permit.params().joined(continuation.0).unless_empty("_meta", fields);
        self.send(permit.method().as_str(), params, permit.tool())
    }

    /// Asks for reports on the resource of an authorized `resources/subscribe`.
    pub(in crate::upstream) fn subscribe(self: &Rc<Self>, call: &Authorized) -> Ticket {
        if !self.revision().is_modern() {
            return self.send_own("resources/subscribe", call.permit().params());
        }
        let params = toolweir_wire::Doc::parse(call.permit().params().finish()).expect("a permit's params are JSON");
        let uri = quote(&params.root().get("uri").as_str().unwrap_or_default());
        self.listen(&Object::new().raw("resourceSubscriptions", array([uri])).finish())
    }

    /// Takes that back on a legacy server. On a modern one, dropping the ticket does.
    pub(in crate::upstream) fn unsubscribe(self: &Rc<Self>, call: &Authorized) -> Ticket {
        self.send_own("resources/unsubscribe", call.permit().params())
    }

    pub(in crate::upstream) fn request(self: &Rc<Self>, request: OwnRequest<'_>) -> Ticket {
        match request {
            OwnRequest::Discover => self.send_own("server/discover", Object::new()),
            OwnRequest::Initialize => {
                let params = Object::new()
                    .string("protocolVersion", Revision::NEWEST_LEGACY.as_str())
                    .raw("capabilities", self.capabilities.declare(Revision::NEWEST_LEGACY))
                    .raw("clientInfo", IDENTITY);
                self.send("initialize", params, None)
            }
            OwnRequest::List(kind, pager) => self.send_own(kind.method(), Continuation::page(pager).0),
            OwnRequest::SetLogLevel(level) => {
                self.send_own("logging/setLevel", Object::new().string("level", level.as_str()))
            }
            OwnRequest::ListenForChanges => {
                self.listen(r#"{"toolsListChanged":true,"promptsListChanged":true,"resourcesListChanged":true}"#)
            }
        }
    }

    fn listen(self: &Rc<Self>, filter: &str) -> Ticket {
        self.send_own("subscriptions/listen", Object::new().raw("notifications", filter))
    }

    fn send_own(self: &Rc<Self>, method: &'static str, params: Object) -> Ticket {
        let fields = self.with_revision(Object::new(), self.capabilities, None);
        self.send(method, params.unless_empty("_meta", fields), None)
    }

    /// Adds what each request to a 2026-07-28 server must say in its `_meta`.
    fn with_revision(&self, fields: Object, capabilities: Capabilities, log_level: Option<LogLevel>) -> Object {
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
}
