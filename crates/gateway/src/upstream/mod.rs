//! One configured server: started when first needed, compared with its pins, and started again after a crash.

mod link;
mod opening;
mod process;
mod remote;
mod subscription;
mod survey;
mod unasked;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::{Rc, Weak};
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::spawn_local;
use toolweir_policy::catalog::Server;
use toolweir_policy::changes::{Change, changes};
use toolweir_policy::lock::Feature;
use toolweir_policy::offer::Offer;
use toolweir_policy::{Method, Refusal};
use toolweir_wire::{Capabilities, Capability, Object};

pub use link::{Link, LinkError, ServerQuestion};
pub use opening::{Pager, StartError};
pub use subscription::Subscription;
pub use survey::{Survey, survey};

use crate::client::Client;
use crate::diagnostics::say;
use crate::exchange::{Exchange, LogLevel, Peer};
use link::Ticket;
use process::Start;

/// Gathers a burst of announcements into one listing.
const RECHECK_DELAY: Duration = Duration::from_millis(50);

type Attempt = watch::Receiver<Option<Result<(), Refusal>>>;

pub struct Upstream {
    /// As it was when first needed. Its launch and its code stay the same; its other pins may not.
    pub server: Rc<Server>,
    client: Weak<Client>,
    connection: RefCell<Option<Connection>>,
    /// The start or listing under way, which all callers share.
    attempt: RefCell<Option<Attempt>>,
    is_stale: Cell<bool>,
    is_recheck_due: Cell<bool>,
    is_stopped: Cell<bool>,
    attendants: RefCell<Vec<Rc<Exchange>>>,
    /// Questions that wait for a modern client's next call to carry them.
    held: RefCell<Vec<ServerQuestion>>,
    subscriptions: RefCell<HashMap<String, Weak<Subscription>>>,
    /// The confirmed project folders of a server that is granted `$roots`.
    roots: RefCell<Vec<PathBuf>>,
    /// Whether the client has to be asked for its folders before the next call.
    pub needs_roots: Cell<bool>,
    /// How many connections the sandbox has refused it.
    pub refusals: Cell<u32>,
}

struct Connection {
    link: Rc<Link>,
    offer: Rc<Offer>,
    log_level: Option<LogLevel>,
    _changes: Option<Ticket>,
}

impl Upstream {
    pub fn new(client: &Rc<Client>, server: Rc<Server>) -> Rc<Self> {
        Rc::new(Self {
            roots: RefCell::default(),
            needs_roots: Cell::new(server.settings.sandbox.has_roots()),
            refusals: Cell::new(0),
            server,
            client: Rc::downgrade(client),
            connection: RefCell::default(),
            attempt: RefCell::default(),
            is_stale: Cell::new(false),
            is_recheck_due: Cell::new(false),
            is_stopped: Cell::new(false),
            attendants: RefCell::default(),
            held: RefCell::default(),
            subscriptions: RefCell::default(),
        })
    }

    /// The open link, and an offer that is fresh enough for `method`.
    pub fn current(&self, method: Method) -> Option<(Rc<Link>, Rc<Offer>)> {
        let is_settled = !self.is_stale.get() && self.attempt.borrow().is_none();
        self.connected().filter(|_| (is_settled || method.pinned_in().is_none()) && !self.needs_roots.get())
    }

    fn connected(&self) -> Option<(Rc<Link>, Rc<Offer>)> {
        let connection = self.connection.borrow();
        connection
            .as_ref()
            .filter(|connection| connection.link.is_open())
            .map(|connection| (connection.link.clone(), connection.offer.clone()))
    }

    /// Starts the server or lists it again, as needed. The work goes on if the caller is cancelled.
    pub async fn ready(self: &Rc<Self>, peer: Peer) -> Result<(), Refusal> {
        if self.current(Method::Tool).is_some() {
            return Ok(());
        }
        let outcome = self.attempt(Some(peer)).wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
        outcome.unwrap_or(Ok(()))
    }

    fn attempt(self: &Rc<Self>, starter: Option<Peer>) -> Attempt {
        let begin = || {
            let ((sender, receiver), upstream) = (watch::channel(None), self.clone());
            spawn_local(async move {
                let outcome = upstream.bring_up(starter).await;
                upstream.attempt.take();
                upstream.compare_with_pins();
                upstream.client.upgrade().inspect(|client| client.follow_catalog());
                sender.send_replace(Some(outcome));
            });
            receiver
        };
        self.attempt.borrow_mut().get_or_insert_with(begin).clone()
    }

    async fn bring_up(self: &Rc<Self>, starter: Option<Peer>) -> Result<(), Refusal> {
        let (link, offer) = match (self.connected(), starter) {
            (Some(connected), _) => connected,
            (None, Some(peer)) if !self.is_stopped.get() => self.start(peer).await?,
            (None, _) => return Ok(()),
        };
        let offer = Rc::new(settled_lists(&link, &offer, &self.is_stale).await);
        self.connection.borrow_mut().iter_mut().for_each(|connection| connection.offer = offer.clone());
        if !link.is_open() {
            link.stop().await;
            return Err(self.failed(&StartError::Died { last_words: link.last_words.take() }));
        }
        Ok(())
    }

    async fn start(self: &Rc<Self>, peer: Peer) -> Result<(Rc<Link>, Rc<Offer>), Refusal> {
        let upstream = Rc::downgrade(self);
        let listener = Rc::new(move |unasked| _ = upstream.upgrade().map(|upstream| upstream.receive(unasked)));
        let client = self.client.upgrade().ok_or_else(|| Refusal::new("closed", "the client has gone"))?;
        let roots = self.roots.borrow().clone();
        let start = Start {
            host: &client.gateway.host,
            server: &self.server,
            roots: &roots,
            capabilities: if client.is_shared.get() { Capabilities::ALL } else { peer.capabilities },
            listener,
            shows_stderr: true,
        };
        let (link, offer) = Box::pin(opening::connect(&start)).await.map_err(|error| self.failed(&error))?;
        let changes = link.revision().is_modern().then(|| {
            let filter = r#"{"toolsListChanged":true,"promptsListChanged":true,"resourcesListChanged":true}"#;
            link.request("subscriptions/listen", Object::new().raw("notifications", filter))
        });
        let offer = Rc::new(offer);
        self.connection.replace(Some(Connection {
            link: link.clone(),
            offer: offer.clone(),
            log_level: None,
            _changes: changes,
        }));
        if self.is_stopped.get() {
            link.stop().await;
        }
        self.resubscribe(&link);
        Ok((link, offer))
    }

    fn failed(&self, error: &StartError) -> Refusal {
        let text = format!("the server `{}` {error}", self.server.name);
        say(format!("{text}\n{}\n{}", error.last_words(), error.advice(&self.server.settings).join("\n")).trim_end());
        if let (StartError::Launch(error), Some(client)) = (error, self.client.upgrade())
            && error.needs_review()
        {
            client.gateway.request_review(
                &self.server.name,
                "",
                "The server's program or packages are not the pinned ones.",
            );
        }
        Refusal::new("server-failed", text)
    }

    pub fn mark_stale(&self) {
        self.is_stale.set(true);
    }

    /// Has a running server listed again soon, and holds its calls until then.
    pub fn recheck(self: &Rc<Self>) {
        self.mark_stale();
        if self.connected().is_some() && !self.is_recheck_due.replace(true) {
            let upstream = self.clone();
            spawn_local(async move {
                tokio::time::sleep(RECHECK_DELAY).await;
                upstream.is_recheck_due.set(false);
                if upstream.is_stale.get() {
                    upstream.attempt(None);
                }
            });
        }
    }

    /// New pins may come from a later list than ours, and comparing them with that would report changes that are none.
    pub fn follow_pins(self: &Rc<Self>) {
        if self.server.settings.danger_unpinned { self.compare_with_pins() } else { self.recheck() }
    }

    /// Tells the user of each difference. The calls themselves are held by the policy.
    fn compare_with_pins(&self) {
        let (Some(client), Some((_, offer))) =
            (self.client.upgrade(), self.connected().filter(|_| self.attempt.borrow().is_none()))
        else {
            return;
        };
        let gateway = &client.gateway;
        let Some(server) = gateway.catalog().servers.get(&self.server.name).cloned() else { return };
        let changes = changes(&server.pins, &offer);
        if server.settings.danger_unpinned {
            if changes
                .iter()
                .any(|change| matches!(change, Change::New(..) | Change::Changed(..) | Change::Removed(..)))
            {
                gateway.adopt(&server.name, &offer);
            }
            return;
        }
        for change in changes.iter().filter(|change| !change.is_tolerated(&server.settings)).take(50) {
            // The queue names only what was approved: a new item's name is unreviewed text.
            let (item, reason) = match change {
                Change::Identity(..) => continue,
                Change::Instructions(..) => {
                    ("", "The server's instructions changed. The model still reads the approved ones.".into())
                }
                Change::New(kind, ..) => {
                    ("", format!("The server offers a new {}, which is hidden until reviewed.", kind.noun()))
                }
                Change::Ambiguous(kind, name) if !server.pins.list(*kind).contains_key(*name) => continue,
                Change::Changed(kind, name, ..) | Change::Ambiguous(kind, name) => {
                    (*name, format!("The definition of the {} `{name}` changed, and its calls are held.", kind.noun()))
                }
                Change::Removed(kind, name) => {
                    (*name, format!("The server no longer offers the {} `{name}`.", kind.noun()))
                }
            };
            gateway.request_review(&server.name, item, &reason);
        }
    }

    /// A legacy server has one level for its whole connection.
    pub fn set_log_level(&self, level: Option<LogLevel>) {
        let mut connection = self.connection.borrow_mut();
        let Some((connection, level)) = connection.as_mut().zip(level) else { return };
        let takes_level =
            !connection.link.revision().is_modern() && connection.offer.features.contains(&Feature::Logging);
        if takes_level && connection.log_level.replace(level) != Some(level) {
            detach(connection.link.request("logging/setLevel", Object::new().string("level", level.as_str())));
        }
    }

    /// A sandbox's folders are fixed at its start, so other roots mean a new start.
    pub fn set_roots(&self, roots: Vec<PathBuf>) {
        self.needs_roots.set(false);
        if *self.roots.borrow() != roots
            && let Some((link, _)) = self.connected()
        {
            link.enter(link::Phase::Closed);
        }
        self.roots.replace(roots);
    }

    pub fn roots_changed(&self) {
        if self.server.settings.sandbox.has_roots() {
            return self.needs_roots.set(true);
        }
        if let Some((link, offer)) = self.connected()
            && offer.client.has(Capability::Roots)
            && !link.revision().is_modern()
            && self.may_see_roots()
        {
            link.notify("notifications/roots/list_changed", "");
        }
    }

    /// Whether any of the client's folders could be this server's business.
    pub fn may_see_roots(&self) -> bool {
        self.sees_every_root() || self.server.settings.sandbox.paths().next().is_some()
    }

    fn sees_every_root(&self) -> bool {
        self.server.settings.forward_roots || self.server.settings.sandbox.danger_unconfined
    }

    /// A root names a folder of the user's, and some servers take it as leave to use that folder.
    pub fn may_see_root(&self, uri: &str) -> bool {
        let (grants, Some(client)) = (&self.server.settings.sandbox, self.client.upgrade()) else { return false };
        let paths = &client.gateway.paths;
        let granted = grants.paths().filter_map(|grant| paths.real(&toolweir_sandbox::expand(grant).ok()?));
        let is_granted =
            |root: PathBuf| granted.chain(self.roots.borrow().clone()).any(|grant| root.starts_with(grant));
        self.sees_every_root() || crate::roots::folder_at(uri, paths).is_some_and(is_granted)
    }

    pub async fn stop(&self) {
        self.is_stopped.set(true);
        if let Some(connection) = self.connection.take() {
            connection.link.stop().await;
        }
    }
}

/// Lists again if the server announces a change meanwhile, as some do just after the handshake.
async fn settled_lists(link: &Rc<Link>, offer: &Offer, has_changed: &Cell<bool>) -> Offer {
    let mut rounds = 0;
    loop {
        has_changed.set(false);
        let offer = opening::listed(link, offer).await;
        rounds += 1;
        if !has_changed.take() || rounds == 3 {
            return offer;
        }
    }
}

/// Lets a request whose answer does not matter run to its end.
fn detach(mut ticket: Ticket) {
    spawn_local(async move { _ = tokio::time::timeout(crate::limits::LIST, ticket.response()).await });
}
