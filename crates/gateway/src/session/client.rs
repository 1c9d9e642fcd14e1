//! One client's servers and sessions. On stdio there is one client with one session.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::{Rc, Weak};

use futures_util::future::join_all;
use toolweir_policy::pins::launch::Launch;
use toolweir_policy::servers::catalog::{Catalog, Server};
use toolweir_store::Principal;
use toolweir_store::contexts::ClientIdentity as Identity;

use crate::pipe::backlog::Backlog;
use crate::session::Session;
use crate::session::exchange::Parked;
use crate::upstream::{Launcher, Upstream};
use toolweir_engine::Caller;
use toolweir_engine::Engine;

pub struct Client {
    pub engine: Rc<Engine>,
    pub launcher: Rc<Launcher>,
    pub caller: Caller,
    pub backlog: Rc<Backlog>,
    /// Calls that wait for the client to come back with answers, by the handle that it was given.
    pub parked: RefCell<HashMap<String, Parked>>,
    /// Whether sessions of differing abilities share its servers.
    pub is_shared: Cell<bool>,
    pub is_closing: Cell<bool>,
    upstreams: RefCell<HashMap<String, Rc<Upstream>>>,
    /// Those that a change of settings has replaced, while they finish their calls.
    retired: RefCell<Vec<Weak<Upstream>>>,
    sessions: RefCell<Vec<Weak<Session>>>,
    catalog: RefCell<Rc<Catalog>>,
}

impl Client {
    pub fn new(engine: Rc<Engine>, launcher: Rc<Launcher>, identity: Identity) -> Rc<Self> {
        let caller = Caller::new(engine.clone(), identity);
        let catalog = RefCell::new(engine.catalog());
        Rc::new(Self {
            backlog: Backlog::new(engine.places.state.clone()),
            engine,
            launcher,
            caller,
            catalog,
            parked: RefCell::default(),
            is_shared: Cell::new(false),
            is_closing: Cell::new(false),
            upstreams: RefCell::default(),
            retired: RefCell::default(),
            sessions: RefCell::default(),
        })
    }

    pub fn principal(&self) -> &Principal {
        &self.caller.principal
    }

    pub fn upstream(self: &Rc<Self>, server: &Rc<Server>) -> Rc<Upstream> {
        let known = self.upstreams.borrow().get(&server.name).cloned();
        known.unwrap_or_else(|| {
            let upstream = Upstream::new(self, server.clone());
            self.upstreams.borrow_mut().insert(server.name.clone(), upstream.clone());
            upstream
        })
    }

    pub fn upstreams(&self) -> Vec<Rc<Upstream>> {
        self.upstreams.borrow().values().cloned().collect()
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
        if Rc::ptr_eq(&self.catalog.borrow(), &self.engine.catalog()) {
            return;
        }
        for upstream in self.upstreams() {
            let catalog = self.engine.catalog();
            let launch = Launch::of(&upstream.server.settings);
            let pins = &upstream.server.pins;
            let is_same = |server: &Rc<Server>| {
                Launch::of(&server.settings) == launch
                    && (&server.pins.package, &server.pins.program) == (&pins.package, &pins.program)
            };
            if catalog.servers.get(&upstream.server.name).is_some_and(is_same) {
                upstream.follow_pins();
            } else {
                // Also when a grant was only taken away: the running process still has it.
                self.upstreams.borrow_mut().remove(&upstream.server.name);
                let mut retired = self.retired.borrow_mut();
                retired.retain(|upstream| upstream.strong_count() > 0);
                retired.push(Rc::downgrade(&upstream));
                tokio::task::spawn_local(upstream.retire());
            }
        }
        self.catalog.replace(self.engine.catalog());
        self.sessions().iter().for_each(|session| session.follow_catalog());
    }

    pub async fn stop_servers(&self) {
        join_all(self.take_upstreams().iter().map(|upstream| upstream.stop())).await;
    }

    /// Stops each server once it has finished the calls that it has.
    pub async fn retire_servers(&self) {
        join_all(self.take_upstreams().into_iter().map(Upstream::retire)).await;
    }

    fn take_upstreams(&self) -> Vec<Rc<Upstream>> {
        let retired = self.retired.take().into_iter().filter_map(|upstream| upstream.upgrade());
        self.upstreams.take().into_values().chain(retired).collect()
    }
}
