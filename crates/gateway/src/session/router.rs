//! Routes what a server sends of its own accord. A notification that is not named here does not pass.

use std::rc::Rc;

use tokio::task::spawn_local;
use toolweir_policy::pins::lock::ListKind;
use toolweir_sandbox::Event;
use toolweir_store::queue::{EntryKind as Kind, QueueEntry as Entry};
use toolweir_wire::{Capability, Doc, Fault, Json, Message, Object, notification};

use crate::session::Session;
use crate::session::exchange::{Exchange, LogLevel};
use crate::session::server_requests;
use crate::upstream::files;
use crate::upstream::{ServerQuestion, Unasked, Upstream};
use toolweir_engine::Gives;
use toolweir_engine::Source;

impl Upstream {
    /// Offers `exchange` as a carrier for the server's questions and notifications, until the value is dropped.
    pub fn attend(self: &Rc<Self>, exchange: &Rc<Exchange>) -> impl Drop {
        self.attendants.borrow_mut().push(exchange.clone());
        self.held.take().into_iter().for_each(|question| self.route_question(question));
        scopeguard::guard((), |()| self.attendants.borrow_mut().retain(|other| !Rc::ptr_eq(other, exchange)))
    }

    pub fn receive(self: &Rc<Self>, unasked: Unasked) {
        match unasked {
            Unasked::Notification(message) => self.route_notification(&message),
            Unasked::Question(question) => self.route_question(question),
            Unasked::Sandbox(Event::HostRefused(host) | Event::HostRefusedAgain(host))
                if self.server.settings.is_blocked_quietly(&host) => {}
            Unasked::Sandbox(Event::HostRefusedAgain(_)) => self.refusals.update(|count| count + 1),
            Unasked::Sandbox(Event::HostRefused(host)) => {
                self.refusals.update(|count| count + 1);
                self.tell(
                    Kind::Host,
                    &host,
                    &format!("The server was kept from reaching {host}. A yes adds that to its grants in the config, which hold for every client and token."),
                );
            }
            Unasked::Sandbox(Event::RequestRefused { host, why }) => {
                self.tell(Kind::Notice, &host, &format!("A request of the server's to {host} was refused: {why}."))
            }
            Unasked::Sandbox(Event::SetAside(moved)) => self.tell(Kind::Notice, "", &files::about_set_aside(&moved)),
            Unasked::Notice(sentence) => self.tell(Kind::Notice, "", &sentence),
            Unasked::Secrets(values) => {
                self.client.upgrade().into_iter().for_each(|client| client.engine.learn_secrets(values.clone()))
            }
        }
    }

    fn tell(&self, kind: Kind, subject: &str, reason: &str) {
        if let Some(client) = self.client.upgrade() {
            let reason = client.caller.vault.scanner(&client.engine, &self.server.name).mask(reason);
            client.caller.tell(Entry::about(kind, &self.server.name, subject, &reason));
        }
    }

    /// A legacy server's question does not say which call it belongs to. Any of that client's calls can carry it,
    /// since the answer goes to the question's own id, and the question is judged for the server as a whole.
    fn route_question(self: &Rc<Self>, question: ServerQuestion) {
        let Some(capability) = Capability::needed_for(&question.message.method(), question.message.params()) else {
            return question.answer(Err(&Fault::method_not_found()));
        };
        let is_roots = capability == Capability::Roots;
        if is_roots && !self.may_see_roots() {
            return question.answer(Ok(r#"{"roots":[]}"#));
        }
        let attendants = self.attendants.borrow().clone();
        let carriers = attendants.iter().filter(|exchange| is_roots || exchange.upstream_id.get() != 0);
        let carrier = carriers.min_by_key(|exchange| (!exchange.can_ask(capability), exchange.turn().is_none()));
        let aside = match carrier {
            Some(exchange) if exchange.peer().revision.is_modern() => return exchange.pose(question),
            Some(exchange) => exchange.session.aside(exchange.turn().map(|turn| turn.reply)).inspect(|aside| {
                // With several calls in flight, nobody knows whose question it is, and the server's widest class counts.
                if attendants.len() == 1 {
                    aside.class.set(exchange.class_so_far());
                    aside.consented.replace(exchange.consented.borrow().clone());
                }
            }),
            None => self.sessions().iter().find_map(|session| session.aside(None)),
        };
        match aside {
            Some(aside) => {
                let (upstream, withdrawn) = (self.clone(), question.withdrawn.clone());
                spawn_local(async move {
                    tokio::select! {
                        () = withdrawn.notified() => {}
                        () = server_requests::answer(&aside, &upstream, question) => {}
                    }
                });
            }
            None if is_roots => {
                self.held.borrow_mut().retain(ServerQuestion::is_open);
                self.held.borrow_mut().push(question);
            }
            None => question.answer(Err(&Fault::method_not_found())),
        }
    }

    fn route_notification(self: &Rc<Self>, message: &Message) {
        let (method, params) = (message.method(), message.params());
        match &*method {
            // The client hears of a change to a pinned list only once it has been reviewed.
            "notifications/tools/list_changed" | "notifications/prompts/list_changed" => self.recheck(),
            // What a server says before its handshake is over has no reader yet.
            _ if !self.has_open_link() => {}
            "notifications/resources/list_changed" => {
                self.recheck();
                self.sessions().iter().for_each(|session| session.announce(ListKind::Templates));
            }
            "notifications/resources/updated" => {
                let uri = params.get("uri").as_str().unwrap_or_default();
                let is_watched = self.subscriptions.borrow().keys().any(|watched| uri.starts_with(watched));
                let released = is_watched.then(|| self.released(params, &["uri"], None)).flatten();
                if let Some(uri) = released.as_ref().and_then(|params| params.root().get("uri").as_str()) {
                    self.sessions().iter().for_each(|session| session.announce_update(&self.server.name, &uri));
                }
            }
            "notifications/progress" => self.route_progress(params),
            "notifications/message" => self.route_log(params),
            "notifications/elicitation/complete" => self.broadcast(&method, params, &["elicitationId"], None),
            _ => {}
        }
    }

    fn route_progress(&self, params: Json<'_>) {
        let id = params.get("progressToken").raw().parse().ok();
        let exchange = self
            .attendants
            .borrow()
            .iter()
            .find(|exchange| Some(exchange.upstream_id.get()) == id && exchange.wants_progress())
            .cloned();
        if let Some(exchange) = exchange
            && let Some(turn) = exchange.turn().filter(|turn| !turn.reply.is_full())
            && let Some(released) = self.released(params, &["progress", "total", "message"], Some(&exchange))
        {
            let params = Object::without(released.root(), &[]).raw("progressToken", turn.progress_token);
            turn.reply.offer(notification("notifications/progress", &params.finish()));
        }
    }

    fn route_log(&self, params: Json<'_>) {
        const FIELDS: [&str; 3] = ["level", "logger", "data"];
        let Some(level) = LogLevel::read(params.get("level")) else { return };
        let attendants = self.attendants.borrow().clone();
        let mut readers =
            attendants.iter().filter(|exchange| exchange.upstream_id.get() != 0 && exchange.peer().wants_log(level));
        match readers.find_map(|exchange| Some((exchange, exchange.turn()?))) {
            // What would be dropped is not worth inspecting.
            Some((_, turn)) if turn.reply.is_full() => {}
            Some((exchange, turn)) => {
                _ = self
                    .released(params, &FIELDS, Some(&**exchange).filter(|_| attendants.len() == 1))
                    .map(|params| turn.reply.offer(notification("notifications/message", params.root().raw())))
            }
            None => self.broadcast("notifications/message", params, &FIELDS, Some(level)),
        }
    }

    fn broadcast(&self, method: &str, params: Json<'_>, fields: &[&str], level: Option<LogLevel>) {
        let sessions = self.sessions();
        let outboxes: Vec<_> = sessions.iter().filter_map(|session| session.unasked_outbox(level)).collect();
        if outboxes.iter().any(|outbox| !outbox.is_full())
            && let Some(params) = self.released(params, fields, None)
        {
            outboxes.iter().for_each(|outbox| outbox.offer(notification(method, params.root().raw())));
        }
    }

    /// A notification takes its call's class, or the server's widest if it belongs to none.
    fn released(&self, params: Json<'_>, fields: &[&str], during: Option<&Exchange>) -> Option<Doc> {
        let (known, client) = (Doc::parse(Object::only(params, fields).finish()).ok()?, self.client.upgrade()?);
        let call = during.and_then(|exchange| Some((exchange.class_so_far()?, exchange.subject.borrow().clone())));
        let (class, tool) = call.unwrap_or_else(|| {
            (
                client.engine.catalog().servers.get(&self.server.name).unwrap_or(&self.server).widest(),
                "(a notification)".into(),
            )
        });
        let source = Source { server: &self.server.name, tool: &tool, returns: class.returns, gives: Gives::Nothing };
        let rivals = client.engine.catalog().config.rivals(source.server);
        client.caller.holdings().ok().filter(|holdings| !rivals.iter().any(|rival| holdings.used.contains(rival)))?;
        Some(client.caller.release(source, known.root()).ok()?.unwrap_or(known))
    }

    fn sessions(&self) -> Vec<Rc<Session>> {
        let mut sessions = self.client.upgrade().map(|client| client.sessions()).unwrap_or_default();
        sessions.retain(|session| session.view().server(&self.server.name).is_some());
        sessions
    }
}
