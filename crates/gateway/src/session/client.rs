//! One client's servers and sessions. On stdio there is one client with one session.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::{Rc, Weak};

use futures_util::future::join_all;
use toolweir_engine::{Caller, Engine};
use toolweir_policy::servers::catalog::{Catalog, Server};

use super::Session;
use super::exchange::Parked;
use super::router::Router;
use crate::pipe::backlog::Backlog;
use crate::upstream::{Owner, Upstream};

pub struct Client {
    pub owner: Rc<Owner>,
    pub backlog: Rc<Backlog>,
    /// Calls that wait for the client to come back with answers, by the handle that it was given.
    pub(super) parked: RefCell<HashMap<String, Parked>>,
    /// One for each server that it has needed, by the server's name.
    routers: RefCell<HashMap<String, Rc<Router>>>,
    /// Those that a change of settings has replaced, while they finish their calls.
    retired: RefCell<Vec<Weak<Router>>>,
    sessions: RefCell<Vec<Weak<Session>>>,
    /// The catalog that its servers and sessions are in line with.
    catalog: RefCell<Rc<Catalog>>,
}

impl Client {
    pub fn new(owner: Owner) -> Rc<Self> {
        Rc::new(Self {
            backlog: Backlog::new(owner.caller.engine.places.state.clone()),
            catalog: RefCell::new(owner.caller.engine.catalog()),
            owner: Rc::new(owner),
            parked: RefCell::default(),
            routers: RefCell::default(),
            retired: RefCell::default(),
            sessions: RefCell::default(),
        })
    }

    pub fn caller(&self) -> &Caller {
        &self.owner.caller
    }

    pub fn engine(&self) -> &Rc<Engine> {
        &self.owner.caller.engine
    }

    pub(super) fn router(self: &Rc<Self>, server: &Rc<Server>) -> Rc<Router> {
        let known = self.routers.borrow().get(&server.name).cloned();
        known.unwrap_or_else(|| {
            let router = Router::new(self, server.clone());
            self.routers.borrow_mut().insert(server.name.clone(), router.clone());
            router
        })
    }

    pub(super) fn upstreams(&self) -> Vec<Rc<Upstream>> {
        self.routers.borrow().values().map(|router| router.upstream.clone()).collect()
    }

    pub fn join(&self, session: &Rc<Session>) {
        let mut sessions = self.sessions.borrow_mut();
        sessions.retain(|session| session.strong_count() > 0);
        sessions.push(Rc::downgrade(session));
    }

    pub fn sessions(&self) -> Vec<Rc<Session>> {
        self.sessions.borrow().iter().filter_map(Weak::upgrade).collect()
    }

    /// Brings servers and sessions into line with the gateway's catalog, if that has changed.
    pub fn follow_catalog(&self) {
        if Rc::ptr_eq(&self.catalog.borrow(), &self.engine().catalog()) {
            return;
        }
        for upstream in self.upstreams() {
            let catalog = self.engine().catalog();
            if catalog.servers.get(&upstream.server.name).is_some_and(|server| upstream.follow_launch(server)) {
                upstream.follow_pins();
            } else if let Some(router) = { self.routers.borrow_mut().remove(&upstream.server.name) } {
                // Also when a grant was only taken away: the running process still has it.
                let mut retired = self.retired.borrow_mut();
                retired.retain(|router| router.strong_count() > 0);
                retired.push(Rc::downgrade(&router));
                tokio::task::spawn_local(router.retire());
            }
        }
        self.catalog.replace(self.engine().catalog());
        self.sessions().iter().for_each(|session| session.follow_catalog());
    }

    pub async fn stop_servers(&self) {
        join_all(self.take_routers().iter().map(|router| router.stop())).await;
    }

    /// Stops each server once it has finished the calls that it has.
    pub async fn retire_servers(&self) {
        join_all(self.take_routers().into_iter().map(Router::retire)).await;
    }

    fn take_routers(&self) -> Vec<Rc<Router>> {
        let retired = self.retired.take().into_iter().filter_map(|router| router.upgrade());
        self.routers.take().into_values().chain(retired).collect()
    }
}
