//! The only way from a sandbox to the network. It is closed but for the server's grants.
//!
//! A stub resolver gives each granted name an address. A connection to that address arrives here, and the
//! gateway makes the real one. `entrances.rs` has the ways in, `relay.rs` the way on.

mod authority;
mod credential;
mod dns;
mod entrances;
mod http;
mod local;
mod relay;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::rc::Rc;

use tokio::task::{AbortHandle, JoinSet};
use toolweir_net::{Dialer, is_own, is_public};
use toolweir_policy::hosts::{HostGrant, HostPattern};
use toolweir_store::Places;

use crate::spawn::Control;
use crate::{Event, Mode};
use authority::Authority;
pub use credential::Credential;
pub use local::{LocalConnections, LocalWatch};

/// Bounds on what one server can make the gateway hold.
const CONNECTIONS: usize = 256;
const NAMES: usize = 4096;
const EVENTS: usize = 32;

/// Names get addresses from here on. They exist only inside the sandbox. The block has no public hosts, but does not
/// look private to servers that guard their own requests, as `mcp-server-fetch` does.
const FIRST_STAND_IN: Ipv4Addr = Ipv4Addr::new(11, 254, 0, 1);

pub struct Egress {
    mode: Mode,
    grants: Vec<HostGrant>,
    credentials: Vec<Credential>,
    authority: Option<Authority>,
    dialer: Dialer,
    state: PathBuf,
    names: RefCell<HashMap<IpAddr, String>>,
    control: RefCell<Option<Rc<Control>>>,
    listeners: RefCell<VecDeque<(SocketAddr, AbortHandle)>>,
    tasks: RefCell<JoinSet<()>>,
    /// Each open connection holds a clone.
    connections: Rc<()>,
    pub local: Option<Rc<LocalConnections>>,
    proxy_port: Cell<Option<u16>>,
    listener: Option<Rc<dyn Fn(Event)>>,
    reported: RefCell<HashSet<Event>>,
}

/// Where a connection may go.
#[derive(Debug, Clone)]
struct Target {
    /// A name, or an address as text.
    host: String,
    port: u16,
    /// A grant names it, so the connection must stay with that name.
    is_named: bool,
}

impl Egress {
    pub fn new(
        mode: Mode,
        grants: Vec<HostGrant>,
        credentials: Vec<Credential>,
        places: &Places,
        listener: Option<Rc<dyn Fn(Event)>>,
    ) -> io::Result<Rc<Self>> {
        Ok(Rc::new(Self {
            authority: (!credentials.is_empty()).then(Authority::new).transpose().map_err(io::Error::other)?,
            local: LocalConnections::new(mode, &grants),
            mode,
            grants,
            credentials,
            dialer: Dialer::from_env(),
            state: places.state.clone(),
            names: RefCell::default(),
            control: RefCell::default(),
            listeners: RefCell::default(),
            tasks: RefCell::default(),
            connections: Rc::new(()),
            proxy_port: Cell::new(None),
            listener,
            reported: RefCell::default(),
        }))
    }

    pub fn authority(&self) -> Option<&Authority> {
        self.authority.as_ref()
    }

    /// Adds what programs need to find their way here in this mode. Returns the proxy's port, if it takes one.
    pub fn set_variables(
        self: &Rc<Self>,
        env: &mut BTreeMap<String, String>,
        is_interpreted: bool,
    ) -> io::Result<Option<u16>> {
        if self.mode == Mode::Landlock {
            // Over TCP, a lookup is a `connect` that the gateway can answer.
            env.extend(
                [("RES_OPTIONS", "use-vc"), ("LOCALDOMAIN", ".")].map(|(name, value)| (name.into(), value.into())),
            );
        }
        // Go has a resolver of its own, which knows only UDP.
        let needs_proxy = self.mode == Mode::Seatbelt || (self.mode == Mode::Landlock && !is_interpreted);
        if self.grants.is_empty() || !needs_proxy {
            return Ok(None);
        }
        let (port, address) = self.open_proxy()?;
        env.extend(
            ["HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy"].map(|name| (name.into(), address.clone())),
        );
        env.insert("NODE_USE_ENV_PROXY".into(), "1".into());
        Ok(Some(port))
    }

    pub fn stop(&self) {
        self.tasks.borrow_mut().abort_all();
    }

    fn spawn(&self, work: impl Future<Output = ()> + 'static) -> AbortHandle {
        let mut tasks = self.tasks.borrow_mut();
        while tasks.try_join_next().is_some() {}
        tasks.spawn_local(work)
    }

    /// The user hears of each event once. Each call that a refusal fails must learn of it, so those are always passed on.
    fn report(&self, event: Event) {
        let is_news = self.reported.borrow().len() < EVENTS && self.reported.borrow_mut().insert(event.clone());
        let Some(listener) = &self.listener else { return };
        match event {
            event if is_news => listener(event),
            Event::HostRefused(host) => listener(Event::HostRefusedAgain(host)),
            _ => {}
        }
    }

    fn refuse(&self, host: &str, port: u16) {
        let host = match host {
            "127.0.0.1" | "::1" => "localhost".into(),
            _ if host.contains(':') => format!("[{host}]"),
            _ => host.to_owned(),
        };
        self.report(Event::HostRefused(if [80, 443].contains(&port) { host } else { format!("{host}:{port}") }));
    }

    fn has_any_public(&self, port: Option<u16>) -> bool {
        self.grants
            .iter()
            .any(|grant| grant.host == HostPattern::AnyPublic && port.is_none_or(|port| grant.has_port(port)))
    }

    /// The address that the sandbox gets for a name, if it may reach that name on some port.
    async fn address_for(&self, name: &str) -> Option<Ipv4Addr> {
        let is_named = self.grants.iter().any(|grant| grant.has_name(name));
        if name == "localhost" {
            return Some(Ipv4Addr::LOCALHOST);
        } else if !(is_named || (self.has_any_public(None) && is_public_name(name))) {
            name.contains('.').then(|| self.refuse(name, 443));
            return None;
        } else if !is_named && !self.dialer.is_proxied(name, 443) {
            // The real address, so that a name which does not exist, or is a private one, shows as such.
            let mut addresses = toolweir_net::resolve(name, 0).await.ok()?.into_iter();
            return addresses
                .find_map(|address| if let IpAddr::V4(address) = address.ip() { Some(address) } else { None });
        }
        let mut names = self.names.borrow_mut();
        let known = names.iter().find(|(_, known)| *known == name).map(|(address, _)| *address);
        let fresh =
            || (names.len() < NAMES).then(|| Ipv4Addr::from(u32::from(FIRST_STAND_IN) + names.len() as u32).into());
        let IpAddr::V4(address) = known.or_else(fresh)? else { return None };
        names.insert(address.into(), name.into());
        Some(address)
    }

    /// The host that the sandbox means by an address.
    fn host_at(&self, address: IpAddr) -> String {
        self.names.borrow().get(&address).cloned().unwrap_or_else(|| address.to_string())
    }

    fn admit(&self, host: &str, port: u16) -> Option<Target> {
        let host = if host == "localhost" { "127.0.0.1" } else { host };
        let is_named = self.grants.iter().any(|grant| grant.has_name(host) && grant.has_port(port));
        let is_allowed = match host.parse::<IpAddr>() {
            Ok(address) => self.may_dial((address, port).into(), self.has_any_public(Some(port))),
            Err(_) => is_named || (self.has_any_public(Some(port)) && is_public_name(host)),
        };
        is_allowed.then(|| Target { host: host.into(), port, is_named })
    }

    /// Loopback, private and link-local addresses need a grant of their own, whatever name led to them.
    fn may_dial(&self, address: SocketAddr, may_be_any_public: bool) -> bool {
        let (ip, port) = (address.ip(), address.port());
        let is_granted = self.grants.iter().any(|grant| grant.has_address(ip) && grant.has_port(port));
        // Toolweir's own page and endpoint, which not even `localhost:*` reaches.
        let is_ours = || toolweir_store::is_own_port(&self.state, port) && is_own(ip);
        if is_granted { !is_ours() } else { may_be_any_public && is_public(ip) && !is_own(ip) }
    }
}

/// A proxy looks names up where we cannot check the answer, so those that are plainly inside a network stay out.
fn is_public_name(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, top)| {
        !["local", "localhost", "internal", "lan", "home", "corp", "arpa"].contains(&top)
            && !top.starts_with(|first: char| first.is_ascii_digit())
    })
}
