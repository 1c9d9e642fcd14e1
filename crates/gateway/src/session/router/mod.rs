//! Brings what one server sends of its own accord to its client's requests and sessions.

mod line;
mod notifications;
mod questions;

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_local;
use toolweir_egress::EgressEvent;
use toolweir_policy::access::{AccessQuestion, HostVerdict, TryMoment, judge_host};
use toolweir_policy::servers::catalog::Server;
use toolweir_store::queue::{EntryKind, QueueEntry};
use toolweir_wire::Message;

use super::client::Client;
use super::exchange::Exchange;
use super::{Session, server_requests};
use crate::limits;
use crate::upstream::{ServerEvent, ServerRequest, Upstream, files};
pub use line::{Line, WaitingWrite};

/// Roughly what a message takes in memory beside its text.
const MESSAGE_OVERHEAD_BYTES: usize = 512;

pub struct Router {
    pub upstream: Rc<Upstream>,
    pub line: Line,
    client: Weak<Client>,
    /// The requests that are waiting for this server, and so can carry its questions and notifications.
    waiting: RefCell<Vec<Rc<Exchange>>>,
    /// Questions that wait for a modern client's next call to carry them.
    unrouted: RefCell<Vec<ServerRequest>>,
    deliveries: mpsc::UnboundedSender<(Delivery, usize)>,
    undelivered_bytes: Cell<usize>,
}

/// What may have to wait for the store. One task delivers them all, so they keep their order.
enum Delivery {
    /// With the one call that the server was working on when it came, if there was just one.
    Notification(Message, Option<Rc<Exchange>>),
    Notice(Box<QueueEntry>),
    /// Signals that all before it have been delivered.
    Flush(oneshot::Sender<()>),
}

impl Router {
    pub fn new(client: &Rc<Client>, server: Rc<Server>) -> Rc<Self> {
        Rc::new_cyclic(|router: &Weak<Self>| {
            let (deliveries, receiver) = mpsc::unbounded_channel();
            spawn_local(deliver(router.clone(), receiver));
            let router = router.clone();
            let listener = Rc::new(move |event| {
                if let Some(router) = router.upgrade() {
                    router.receive(event);
                }
            });
            Self {
                upstream: Upstream::new(client.owner.clone(), server, listener),
                line: Line::default(),
                client: Rc::downgrade(client),
                waiting: RefCell::default(),
                unrouted: RefCell::default(),
                deliveries,
                undelivered_bytes: Cell::new(0),
            }
        })
    }

    /// Runs `work`, and meanwhile carries the server's questions and notifications on this exchange.
    pub async fn while_serving<T>(self: &Rc<Self>, exchange: &Rc<Exchange>, work: impl Future<Output = T>) -> T {
        self.waiting.borrow_mut().push(exchange.clone());
        let _waiting =
            scopeguard::guard((), |()| self.waiting.borrow_mut().retain(|other| !Rc::ptr_eq(other, exchange)));
        for request in self.unrouted.take() {
            self.route_request(request);
        }
        let mut work = std::pin::pin!(work);
        let outcome = loop {
            tokio::select! {
                biased;
                outcome = &mut work => break outcome,
                request = exchange.next_server_request() => {
                    Box::pin(server_requests::answer(exchange, &self.upstream, request)).await;
                }
            }
        };
        // Progress that the server sent before its result reaches the client before it too.
        self.flush().await;
        outcome
    }

    /// Waits until all that has come so far is delivered.
    pub async fn flush(&self) {
        if self.undelivered_bytes.get() > 0 {
            let (done, flushed) = oneshot::channel();
            self.enqueue(Delivery::Flush(done), 0);
            let _ = flushed.await;
        }
    }

    /// Takes no new call from now on. The future ends when the server has finished those that it has, and has gone.
    pub fn retire(self: Rc<Self>) -> impl Future<Output = ()> {
        let ended = self.upstream.retire();
        async move {
            ended.await;
            self.flush().await;
        }
    }

    pub async fn stop(&self) {
        self.upstream.stop().await;
        self.flush().await;
    }

    fn receive(self: &Rc<Self>, event: ServerEvent) {
        let Some(client) = self.client.upgrade() else { return };
        match event {
            ServerEvent::Notification(message) => self.receive_notification(message),
            ServerEvent::Request(request) => self.route_request(request),
            ServerEvent::Network(event) => self.receive_from_egress(&client, event),
            ServerEvent::Tried(tried) => self.upstream.access.note_path(&tried),
            ServerEvent::SetAside(moved) => self.notify_user("", &files::about_set_aside(&moved)),
            ServerEvent::Notice(sentence) => self.notify_user("", &sentence),
            ServerEvent::Secrets(values) => client.engine().learn_secrets(values),
            ServerEvent::Listed => client.follow_catalog(),
        }
    }

    fn receive_notification(&self, message: Message) {
        // A call that follows must not be judged against the old list, so this cannot wait its turn.
        if notifications::announces_change(&message) {
            self.upstream.recheck();
        }
        // What a server says before its handshake is over has no reader yet.
        if self.upstream.has_open_link() && self.undelivered_bytes.get() < limits::UNINSPECTED_BYTES {
            let bytes = message.params().raw().len() + MESSAGE_OVERHEAD_BYTES;
            let during = match &self.waiting.borrow()[..] {
                [only] if only.upstream_id.get().is_some() => Some(only.clone()),
                _ => None,
            };
            self.enqueue(Delivery::Notification(message, during), bytes);
        }
    }

    fn receive_from_egress(&self, client: &Client, event: EgressEvent) {
        let upstream = &self.upstream;
        match event {
            EgressEvent::LocalConnectionOpened => upstream.local_connections.note_opened(),
            EgressEvent::LocalConnectionClosed => upstream.local_connections.note_closed(),
            EgressEvent::GaveUp => upstream.access.note_giving_up(),
            EgressEvent::HostRefused(host) => self.receive_refused_host(client, host, true),
            EgressEvent::HostRefusedAgain(host) => self.receive_refused_host(client, host, false),
            EgressEvent::RequestRefused { host, why } => {
                self.notify_user(&host, &format!("Toolweir refused a request from the server to {host}: {why}."));
            }
        }
    }

    /// A running call asks about the host. Without one, the question goes into the queue, and the next call hears of it.
    fn receive_refused_host(&self, client: &Client, host: String, is_news: bool) {
        let Upstream { server, access, .. } = &*self.upstream;
        if access.is_watched() {
            return access.note_host(&host);
        }
        let verdict = judge_host(&host, server, TryMoment::Start, "");
        if verdict != HostVerdict::Quiet {
            access.note_host(&host);
        }
        if verdict == HostVerdict::Ask && is_news && !access.is_declined(&host) {
            self.put_before_user(client.caller().entry_about_access(server, &AccessQuestion::Hosts(vec![host])));
        }
    }

    fn notify_user(&self, subject: &str, reason: &str) {
        self.put_before_user(QueueEntry::about(EntryKind::Notice, &self.upstream.server.name, subject, reason));
    }

    fn put_before_user(&self, entry: QueueEntry) {
        let bytes = entry.reason.len() + MESSAGE_OVERHEAD_BYTES;
        // A flood of notifications cannot crowd these out, since they have as much room again.
        if self.undelivered_bytes.get() < 2 * limits::UNINSPECTED_BYTES {
            self.enqueue(Delivery::Notice(Box::new(entry)), bytes);
        }
    }

    fn enqueue(&self, delivery: Delivery, bytes: usize) {
        if self.deliveries.send((delivery, bytes)).is_ok() {
            self.undelivered_bytes.update(|total| total + bytes);
        }
    }

    /// The client's sessions that use this server.
    fn sessions(&self) -> Vec<Rc<Session>> {
        let mut sessions = self.client.upgrade().map(|client| client.sessions()).unwrap_or_default();
        sessions.retain(|session| session.view().server(&self.upstream.server.name).is_some());
        sessions
    }
}

/// Ends with its router.
async fn deliver(router: Weak<Router>, mut deliveries: mpsc::UnboundedReceiver<(Delivery, usize)>) {
    // The server's reader gives way to other tasks. If this did so more often, an honest burst would pile up.
    while let Some((delivery, bytes)) = tokio::task::unconstrained(deliveries.recv()).await
        && let Some(router) = router.upgrade()
        && let Some(client) = router.client.upgrade()
    {
        match delivery {
            Delivery::Notification(message, during) => {
                router.route_notification(&client, &message, during.as_deref()).await
            }
            Delivery::Notice(entry) => client.caller().notify(*entry).await,
            Delivery::Flush(done) => _ = done.send(()),
        }
        router.undelivered_bytes.update(|total| total - bytes);
    }
}
