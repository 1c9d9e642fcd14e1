//! Has the engine authorize a call of a client's, against the servers that run for that client.

use std::cell::Cell;
use std::path::PathBuf;
use std::rc::Rc;

use tokio::sync::OwnedMutexGuard;
use toolweir_engine::{Authorized, Current, Offers, Request};
use toolweir_policy::class::Effect;
use toolweir_policy::servers::catalog::Server;
use toolweir_policy::{Method, Refusal, RefusalCode};

use super::access::{self, Asker, Shortfall};
use super::roots;
use crate::session::approver::ClientApprover;
use crate::session::exchange::Exchange;
use crate::session::router::{Router, WaitingWrite};
use crate::upstream::{Link, Reservation};

/// The very connection whose offer a call was judged against.
pub struct Connection {
    pub router: Rc<Router>,
    pub link: Rc<Link>,
    /// The notice for its result, if the call goes ahead of a write that waits for the user.
    pub overtaking_notice: Option<String>,
    reservation: Option<Reservation>,
    place_in_line: Cell<Option<OwnedMutexGuard<()>>>,
}

impl Connection {
    /// Lets the next call to this server go on. This one must then be sent before anything is awaited.
    pub fn leave_line(&self) {
        self.place_in_line.take();
    }
}

pub async fn authorize(exchange: &Rc<Exchange>, request: Request<'_>) -> Result<(Authorized, Connection), Refusal> {
    let (caller, consented) = (exchange.caller(), exchange.consented.borrow().clone());
    let authorized = caller.authorize(request, &consented, &ClientServers(exchange), &ClientApprover(exchange)).await?;
    if let Some(sources) = authorized.0.permit().consented_sources() {
        exchange.consented.replace(sources.to_vec());
    }
    Ok(authorized)
}

struct ClientServers<'a>(&'a Rc<Exchange>);

impl ClientServers<'_> {
    /// The write keeps its place while its paths are looked at, and leaves the line only to wait for the user.
    async fn ask_before_write(
        &self,
        request: Request<'_>,
        router: &Router,
        server: Rc<Server>,
        place: OwnedMutexGuard<()>,
    ) -> OwnedMutexGuard<()> {
        let (upstream, call) = (&router.upstream, request.call);
        // The context says which paths it has. If that cannot be read, the call is refused next.
        let Ok(_) = self.0.caller().context().await else { return place };
        let asker = Asker { exchange: self.0, upstream, server: &upstream.in_context(server), call: Some(call) };
        let offers = access::lacking_for_write(&asker, call).await;
        if offers.is_empty() {
            return place;
        }
        let _waiting = router.line.note_waiting_write(call.name);
        drop(place);
        asker.ask_about_paths(offers, &mut Shortfall::default()).await;
        router.line.take_turn().await
    }
}

impl Offers for ClientServers<'_> {
    type Connection = Connection;
    type PlaceInLine = Option<OwnedMutexGuard<()>>;
    type WaitingWrite = WaitingWrite;

    async fn get_in_line(&self, request: Request<'_>) -> Self::PlaceInLine {
        // A server's question and its answer belong to a call that is running, which those in line may be waiting for.
        if matches!(request.call.method, Method::Sample | Method::Elicit | Method::Answer) {
            return None;
        }
        let server = self.0.session.view().server(request.server)?.clone();
        let router = self.0.session.client.router(&server);
        let place = router.line.take_turn().await;
        // This is called again once the project's folders are known.
        let is_due = !router.upstream.needs_roots.get() && access::asks_before_write(self.0, &server, request.call);
        if is_due && !self.0.has_checked_paths.replace(true) {
            return Some(Box::pin(self.ask_before_write(request, &router, server, place)).await);
        }
        Some(place)
    }

    fn note_waiting_write(&self, server: &Rc<Server>, tool: &str) -> WaitingWrite {
        self.0.session.client.router(server).line.note_waiting_write(tool)
    }

    fn current(&self, request: Request<'_>) -> Result<Current<Connection>, Refusal> {
        let session = &self.0.session;
        session.client.engine().reload()?;
        session.client.follow_catalog();
        let server = session.view().server(request.server).cloned().ok_or_else(|| {
            Refusal::new(RefusalCode::Unknown, format!("the server `{}` is no longer configured", request.server))
        })?;
        let router = session.client.router(&server);
        let server = router.upstream.in_context(server);
        let running = router.upstream.current(request.call.method);
        let running = running.map(|(link, offer)| {
            (
                offer,
                Connection { router, link, overtaking_notice: None, reservation: None, place_in_line: Cell::new(None) },
            )
        });
        Ok(Current { server, running })
    }

    fn roots(&self, server: &Rc<Server>) -> Option<Vec<PathBuf>> {
        self.0.session.client.router(server).upstream.roots()
    }

    async fn start(&self, server: &Rc<Server>) -> Result<(), Refusal> {
        let router = self.0.session.client.router(server);
        if router.upstream.needs_roots.get() {
            router.upstream.set_roots(roots::confirmed(self.0, &server.name).await?);
        }
        access::start(self.0, &router, server).await
    }

    fn mark_stale(&self, connection: &Connection) {
        connection.router.upstream.mark_stale();
    }

    fn reserve(&self, connection: &mut Connection, effect: Effect, place: Self::PlaceInLine) {
        self.0.is_permitted.set(true);
        connection.place_in_line.set(place);
        connection.overtaking_notice = connection.router.line.overtaking_notice();
        connection.reservation = Some(connection.link.reserve(effect));
    }
}
