//! One sandbox's way out: its grants, its credentials, and the tasks that serve it.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use tokio::task::{AbortHandle, JoinSet};
use toolweir_net::Dialer;
use toolweir_policy::decide::network::{ConnectionPermit, ConnectionRequest, ThisMachine};
use toolweir_policy::hosts::HostGrant;
use toolweir_store::Places;

use crate::credentials::{CertificateAuthority, Credential};
use crate::policy::{EgressEvent, EgressPolicy};

/// The most connections and lookups that one sandbox can have open at once.
const CONNECTIONS: usize = 256;
/// The most distinct refusals of one sandbox that are reported as news.
const REPORTED_REFUSALS: usize = 32;

/// Opens ports inside a sandbox's network namespace.
pub trait SandboxPorts {
    /// Returns a TCP socket that listens on `address` there. It fails if the sandbox has that port itself.
    fn listen(&self, address: SocketAddr) -> LocalBoxFuture<'_, io::Result<OwnedFd>>;
}

/// The gateway's end of one sandbox's network.
pub struct Egress {
    pub(crate) policy: Rc<dyn EgressPolicy>,
    /// Those that it was started with, and those that the user has added while a connection waited.
    pub(crate) grants: RefCell<Rc<[HostGrant]>>,
    pub(crate) credentials: Vec<Credential>,
    /// `None` unless there are credentials, since only their hosts' requests are decrypted.
    pub(crate) authority: Option<CertificateAuthority>,
    pub(crate) dialer: Dialer,
    pub(crate) machine: Machine,
    /// The name behind each stand-in address that the resolver has given out.
    pub(crate) names: RefCell<HashMap<IpAddr, String>>,
    /// `None` for a sandbox without a network namespace.
    pub(crate) ports: RefCell<Option<Rc<dyn SandboxPorts>>>,
    pub(crate) proxy_port: Cell<Option<u16>>,
    /// The listeners inside the sandbox, the oldest first.
    pub(crate) listeners: RefCell<VecDeque<(SocketAddr, AbortHandle)>>,
    tasks: RefCell<JoinSet<()>>,
    /// Each open connection holds a clone, so the reference count says how many there are.
    connections: Rc<()>,
    reported: RefCell<HashSet<EgressEvent>>,
}

impl Egress {
    pub fn new(
        policy: Rc<dyn EgressPolicy>,
        grants: Vec<HostGrant>,
        credentials: Vec<Credential>,
        places: &Places,
    ) -> io::Result<Rc<Self>> {
        Ok(Rc::new(Self {
            authority: (!credentials.is_empty())
                .then(CertificateAuthority::new)
                .transpose()
                .map_err(io::Error::other)?,
            policy,
            grants: RefCell::new(grants.into()),
            credentials,
            dialer: Dialer::from_env(),
            machine: Machine { state: places.state.clone() },
            names: RefCell::default(),
            ports: RefCell::default(),
            proxy_port: Cell::new(None),
            listeners: RefCell::default(),
            tasks: RefCell::default(),
            connections: Rc::new(()),
            reported: RefCell::default(),
        }))
    }

    pub fn grants(&self) -> Rc<[HostGrant]> {
        self.grants.borrow().clone()
    }

    /// Whether the sandbox has no host, and will get none while it runs.
    pub fn is_closed(&self) -> bool {
        self.grants().is_empty() && !self.policy.may_grant_later()
    }

    /// Whether some requests are decrypted, so that the sandbox must be given [`Self::trusted_roots`].
    pub fn intercepts_tls(&self) -> bool {
        self.authority.is_some()
    }

    /// The certificates that the sandbox must trust, as PEM. `None` if the usual ones will do.
    pub fn trusted_roots(&self) -> Option<String> {
        self.authority.as_ref().map(CertificateAuthority::bundle)
    }

    /// Asks the policy about a connection that the sandbox wants to make to `address`. It reports no refusal.
    pub async fn admit_address(&self, address: SocketAddr) -> Option<ConnectionPermit> {
        self.admit_host(&self.host_at(address.ip()), address.port()).await
    }

    pub(crate) async fn admit_host(&self, host: &str, port: u16) -> Option<ConnectionPermit> {
        let grants = self.grants();
        let request = ConnectionRequest { grants: &grants, machine: &self.machine, host, port };
        self.policy.admit_connection(request).await
    }

    pub(crate) fn credentials_for(&self, permit: &ConnectionPermit) -> impl Iterator<Item = &Credential> {
        self.credentials.iter().filter(|credential| credential.is_for(permit.host(), permit.port()))
    }

    /// Whether a connection must be read, to put a credential in or to check the name inside. Others pass as bytes.
    pub(crate) fn must_read(&self, permit: &ConnectionPermit) -> bool {
        permit.must_keep_name() || self.credentials_for(permit).next().is_some()
    }

    pub(crate) fn report_refused_host(&self, host: &str, port: u16) {
        self.report_refusal(EgressEvent::HostRefused(grant_for(host, port)));
    }

    /// The user should hear of each refusal once. A refused host is passed on every time all the same, because each call
    /// that it makes fail must say so.
    pub(crate) fn report_refusal(&self, event: EgressEvent) {
        let has_room = self.reported.borrow().len() < REPORTED_REFUSALS;
        let is_news = has_room && self.reported.borrow_mut().insert(event.clone());
        match event {
            event if is_news => self.policy.handle_event(event),
            EgressEvent::HostRefused(host) => self.policy.handle_event(EgressEvent::HostRefusedAgain(host)),
            _ => {}
        }
    }

    /// For a sandbox that can reach a local service without passing through here. It then counts as connected for good.
    pub fn assume_local_connection(&self) {
        self.policy.handle_event(EgressEvent::LocalConnectionOpened);
    }

    /// Runs `work` until it ends or [`Self::stop`] is called.
    pub fn spawn(&self, work: impl Future<Output = ()> + 'static) -> AbortHandle {
        let mut tasks = self.tasks.borrow_mut();
        while tasks.try_join_next().is_some() {}
        tasks.spawn_local(work)
    }

    /// Like [`Self::spawn`], but drops `work` if the sandbox has too many connections open. An error only ends that
    /// connection, which is how the sandbox learns of it.
    pub(crate) fn spawn_connection(&self, work: impl Future<Output = io::Result<()>> + 'static) {
        if Rc::strong_count(&self.connections) <= CONNECTIONS {
            let counted = self.connections.clone();
            self.spawn(async move {
                let _ = work.await;
                drop(counted);
            });
        }
    }

    /// Closes every listener and connection.
    pub fn stop(&self) {
        self.tasks.borrow_mut().abort_all();
    }

    /// The host that the sandbox means by an address.
    pub(crate) fn host_at(&self, address: IpAddr) -> String {
        self.names.borrow().get(&address).cloned().unwrap_or_else(|| address.to_string())
    }
}

/// The narrowest entry of `sandbox.net` that covers a connection.
pub(crate) fn grant_for(host: &str, port: u16) -> String {
    let host = match host {
        "127.0.0.1" | "::1" => "localhost".into(),
        _ if host.contains(':') => format!("[{host}]"),
        _ => host.to_owned(),
    };
    if [80, 443].contains(&port) { host } else { format!("{host}:{port}") }
}

/// Answers the policy's questions about this machine.
pub(crate) struct Machine {
    /// Toolweir's state folder, in which each of its processes notes the ports that it serves.
    state: PathBuf,
}

impl ThisMachine for Machine {
    fn has_address(&self, address: IpAddr) -> bool {
        // Only an address of this machine can be bound, and binding sends nothing.
        UdpSocket::bind((address.to_canonical(), 0)).is_ok()
    }

    fn serves_toolweir_on(&self, port: u16) -> bool {
        toolweir_store::is_own_port(&self.state, port)
    }
}
