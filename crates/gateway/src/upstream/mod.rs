//! One configured server: started when first needed, compared with its pins, and started again after a crash.

mod access;
pub mod files;
mod grants;
mod handover;
mod link;
mod network;
mod opening;
mod pager;
mod pins;
mod process;
mod remote;
mod roots;
mod running;
mod subscription;
mod survey;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::{Rc, Weak};

use tokio::sync::oneshot;
use tokio::task::spawn_local;
use toolweir_engine::{Caller, LocalConnections};
use toolweir_policy::pins::lock::Feature;
use toolweir_policy::pins::offer::Offer;
use toolweir_policy::servers::StandingGrant;
use toolweir_policy::servers::catalog::Server;
use toolweir_policy::{Method, Refusal, RefusalCode};
use toolweir_store::FailedStart;
use toolweir_wire::Capabilities;

use crate::peer::{LogLevel, Peer};
use access::Access;
pub use access::{AccessWatch, Tries};
pub use grants::PathTrial;
pub use handover::Reservation;
pub use link::{ClientAnswer, Continuation, Link, LinkError, Listener, Sender, ServerEvent, ServerRequest, no_answer};
use link::{OwnRequest, Ticket};
use network::EngineEgress;
pub use opening::StartError;
pub use pager::Pager;
pub use process::Launcher;
use process::Start;
pub use roots::folder_at;
pub use subscription::Subscription;
pub use survey::{Survey, survey, survey_as, survey_without_stalling};

/// The client for which servers are run, as far as they need to know it.
pub struct Owner {
    pub caller: Caller,
    pub launcher: Rc<Launcher>,
    /// Whether sessions of differing abilities share its servers.
    pub is_shared: bool,
    pub is_closing: Cell<bool>,
}

impl Owner {
    pub fn new(caller: Caller, launcher: Rc<Launcher>) -> Self {
        Self { caller, launcher, is_shared: false, is_closing: Cell::new(false) }
    }
}

/// Those who wait for a start or a listing. They hear of it in their order, so that their calls keep it.
type Waiters = Vec<oneshot::Sender<Result<(), Refusal>>>;

pub struct Upstream {
    /// As it was when first needed. Its launch and its code stay the same; its other pins may not.
    pub server: Rc<Server>,
    owner: Rc<Owner>,
    listener: Listener,
    connection: RefCell<Option<Connection>>,
    /// The start or listing under way, which all callers share.
    attempt: RefCell<Option<Waiters>>,
    is_stale: Cell<bool>,
    is_recheck_due: Cell<bool>,
    is_stopped: Cell<bool>,
    /// Another `Upstream` has taken its place.
    is_retired: Cell<bool>,
    subscriptions: RefCell<HashMap<String, Weak<Subscription>>>,
    /// The confirmed project folders of a server that is granted `$roots`.
    roots: RefCell<Vec<PathBuf>>,
    /// Whether the client has to be asked for its folders before the next call.
    pub needs_roots: Cell<bool>,
    pub access: Rc<Access>,
    pub local_connections: Rc<LocalConnections>,
}

struct Connection {
    link: Rc<Link>,
    offer: Rc<Offer>,
    log_level: Option<LogLevel>,
    /// The paths that it was started with for one context only.
    context_paths: Vec<StandingGrant>,
    _changes: Option<Ticket>,
}

impl Upstream {
    pub fn new(owner: Rc<Owner>, server: Rc<Server>, listener: Listener) -> Rc<Self> {
        Rc::new(Self {
            roots: RefCell::default(),
            needs_roots: Cell::new(server.settings.sandbox.has_roots()),
            access: Rc::default(),
            local_connections: Rc::default(),
            server,
            owner,
            listener,
            connection: RefCell::default(),
            attempt: RefCell::default(),
            is_stale: Cell::new(false),
            is_recheck_due: Cell::new(false),
            is_stopped: Cell::new(false),
            is_retired: Cell::new(false),
            subscriptions: RefCell::default(),
        })
    }

    /// The open link, and an offer that is fresh enough for `method`.
    pub fn current(&self, method: Method) -> Option<(Rc<Link>, Rc<Offer>)> {
        if self.connected().is_some_and(|(link, _)| !link.follow_sandbox()) {
            return None;
        }
        let is_settled = !self.is_stale.get() && self.attempt.borrow().is_none();
        self.connected().filter(|_| (is_settled || method.pinned_in().is_none()) && !self.needs_roots.get())
    }

    fn connected(&self) -> Option<(Rc<Link>, Rc<Offer>)> {
        let connection = self.connection.borrow();
        connection
            .as_ref()
            .filter(|connection| connection.link.is_open() && !connection.link.calls.is_retired())
            .map(|connection| (connection.link.clone(), connection.offer.clone()))
    }

    /// Also true of a retired link that is finishing its calls.
    pub fn has_open_link(&self) -> bool {
        self.connection.borrow().as_ref().is_some_and(|connection| connection.link.is_open())
    }

    /// Starts the server or lists it again, as needed. The work goes on if the caller is cancelled.
    pub async fn ready(self: &Rc<Self>, peer: Peer) -> Result<(), Refusal> {
        if let Some(files) = self.connected().and_then(|(link, _)| link.files.get().cloned()) {
            files.sandbox.catch_up().await;
        }
        if self.current(Method::Tool).is_some() {
            return Ok(());
        }
        let (waiter, outcome) = oneshot::channel();
        self.begin_attempt(Some(peer));
        if let Some(waiters) = &mut *self.attempt.borrow_mut() {
            waiters.retain(|waiter| !waiter.is_closed());
            waiters.push(waiter);
        }
        outcome.await.unwrap_or(Ok(()))
    }

    /// Starts or lists the server in a task of its own, unless that is under way. Without a `starter`, it only lists.
    fn begin_attempt(self: &Rc<Self>, starter: Option<Peer>) {
        if self.attempt.borrow().is_some() {
            return;
        }
        self.attempt.replace(Some(Waiters::new()));
        let upstream = self.clone();
        spawn_local(async move {
            // After a panic too, the attempt must end and let its waiters go.
            let attempt = scopeguard::guard(&upstream.attempt, |attempt| drop(attempt.take()));
            let outcome = upstream.bring_up(starter).await;
            let waiters = scopeguard::ScopeGuard::into_inner(attempt).replace(None);
            upstream.compare_with_pins().await;
            (upstream.listener)(ServerEvent::Listed);
            for waiter in waiters.into_iter().flatten() {
                let _ = waiter.send(outcome.clone());
            }
        });
    }

    async fn bring_up(self: &Rc<Self>, starter: Option<Peer>) -> Result<(), Refusal> {
        let (link, offer) = match (self.connected(), starter) {
            (Some(connected), _) => connected,
            (None, Some(peer)) => match self.start(peer).await? {
                Some(started) => started,
                None => return Ok(()),
            },
            (None, None) => return Ok(()),
        };
        let offer = Rc::new(settled_lists(&link, &offer, &self.is_stale).await);
        if let Some(connection) = &mut *self.connection.borrow_mut() {
            connection.offer = offer;
        }
        if !link.is_open() && !link.calls.is_retired() {
            link.stop().await;
            return Err(self.report_failure(&StartError::Died { last_words: link.last_words.take() }).await);
        }
        Ok(())
    }

    /// `None` if it is no longer wanted by the time that it could start.
    async fn start(self: &Rc<Self>, peer: Peer) -> Result<Option<(Rc<Link>, Rc<Offer>)>, Refusal> {
        let owner = &self.owner;
        let slot = match self.server.settings.url {
            None => Some(owner.launcher.slots.take(owner.caller.principal(), &self.server.name).await?),
            Some(_) => None,
        };
        // Nothing would stop a process that started now, and its token may have been revoked.
        if owner.is_closing.get() {
            return Err(Refusal::new(
                RefusalCode::Closed,
                "this call was not sent, since its token has been changed or revoked, or the gateway is stopping",
            ));
        }
        if self.is_stopped.get() || self.is_retired.get() {
            return Ok(None);
        }
        let roots = self.roots.borrow().clone();
        let context_paths = owner.caller.paths_of(&self.server.name);
        let in_context = (!context_paths.is_empty()).then(|| self.server.with_paths(&context_paths));
        self.access.missed_at_start.take();
        self.access.unoffered_at_start.take();
        let start = Start {
            machine: &owner.launcher.machine,
            principal: owner.caller.principal(),
            server: in_context.as_ref().unwrap_or(&self.server),
            roots: &roots,
            capabilities: if owner.is_shared { Capabilities::ALL } else { peer.capabilities },
            listener: self.listener.clone(),
            network: Rc::new(EngineEgress {
                owner: owner.clone(),
                listener: self.listener.clone(),
                access: self.access.clone(),
            }),
            shows_stderr: true,
        };
        let (link, offer) = match Box::pin(opening::connect(&start)).await {
            Ok(opened) => opened,
            Err(error) => return Err(self.report_failure(&error).await),
        };
        if let Some(slot) = slot {
            slot.keep_until_ended(link.clone());
        }
        let changes = link.revision().is_modern().then(|| link.request(OwnRequest::ListenForChanges));
        let offer = Rc::new(offer);
        self.connection.replace(Some(Connection {
            link: link.clone(),
            offer: offer.clone(),
            log_level: None,
            context_paths,
            _changes: changes,
        }));
        if self.is_stopped.get() {
            link.stop().await;
        } else if self.is_retired.get() {
            link.retire();
        }
        self.resubscribe(&link);
        Ok(Some((link, offer)))
    }

    async fn report_failure(&self, error: &StartError) -> Refusal {
        let text = format!("the server `{}` {error}", self.server.name);
        let report = format!("{text}\n{}", error.last_words());
        tracing::error!(
            "{}\n`toolweir review` tries it again, and offers a remedy if it finds one.",
            report.trim_end()
        );
        let (record, cause) = (FailedStart::of(self.owner.launcher.machine.places(), &self.server), text.clone());
        let _ = tokio::task::spawn_blocking(move || record.set_cause(Some(&cause))).await;
        if error.needs_review() {
            let reason = "The server's program or packages differ from those that you approved.";
            self.owner.caller.engine.request_review(&self.server.name, "", reason).await;
        }
        Refusal::new(RefusalCode::ServerFailed, text)
    }

    /// A legacy server has one level for its whole connection.
    pub fn set_log_level(&self, level: Option<LogLevel>) {
        let mut connection = self.connection.borrow_mut();
        let Some((connection, level)) = connection.as_mut().zip(level) else { return };
        let takes_level =
            !connection.link.revision().is_modern() && connection.offer.features.contains(&Feature::Logging);
        if takes_level && connection.log_level.replace(level) != Some(level) {
            detach(connection.link.request(OwnRequest::SetLogLevel(level)));
        }
    }

    /// Takes no new call from now on. The future ends when the server has finished those that it has, and has gone.
    pub fn retire(&self) -> impl Future<Output = ()> + use<> {
        self.is_retired.set(true);
        let link = self.connection.borrow().as_ref().map(|connection| connection.link.clone());
        if let Some(link) = &link {
            link.retire();
        }
        async move {
            if let Some(link) = link {
                link.reached(link::Phase::Ended).await;
            }
        }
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
