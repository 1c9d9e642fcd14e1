//! Receives a sandbox's direct connections: through a listener inside its network namespace, or, where it has none,
//! through a socket that is swapped for the sandbox's own.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::rc::Rc;

use tokio::net::{TcpListener, TcpStream, UdpSocket};
use toolweir_policy::decide::network::grants_any_public;
use toolweir_policy::hosts::{HostGrant, HostPattern};

use crate::egress::{Egress, SandboxPorts};

/// The most listeners that one sandbox keeps. The oldest makes way, and is opened again when it is next needed.
const LISTENERS: usize = 128;

/// A connection to this port reaches the sandbox's resolver, whatever its address.
pub const DNS_PORT: u16 = 53;

impl Egress {
    /// Starts to serve a sandbox that has a network namespace of its own. `dns` is a UDP socket that is bound inside it.
    pub async fn serve_namespace(self: &Rc<Self>, ports: Rc<dyn SandboxPorts>, dns: OwnedFd) -> io::Result<()> {
        let dns = std::net::UdpSocket::from(dns);
        dns.set_nonblocking(true)?;
        self.spawn(self.clone().serve_dns(UdpSocket::from_std(dns)?));
        self.ports.replace(Some(ports));
        for address in self.grants().iter().flat_map(fixed_addresses) {
            self.listen_at(address).await;
        }
        Ok(())
    }

    /// Opens the fixed ports of a name before its address is given out, so they work where `connect` is not reported.
    pub(crate) async fn listen_for_name(self: &Rc<Self>, name: &str, address: IpAddr) {
        let grants = self.grants();
        let named = grants.iter().filter(|grant| grant.has_name(name)).flat_map(HostGrant::fixed_ports);
        let web = [80, 443].into_iter().filter(|port| grants_any_public(&grants, *port) && !address.is_loopback());
        for port in named.chain(web) {
            self.listen_at((address, port).into()).await;
        }
    }

    /// Makes sure that a connection to `address` inside the namespace arrives here. If the sandbox listens there itself,
    /// it keeps the port.
    pub async fn listen_at(self: &Rc<Self>, address: SocketAddr) {
        if self.listeners.borrow().iter().any(|(known, _)| *known == address) {
            return;
        }
        let Some(ports) = self.ports.borrow().clone() else { return };
        let Ok(listener) = ports.listen(address).await.and_then(|socket| register_listener(socket.into())) else {
            return;
        };
        let egress = self.clone();
        let accepting = self.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                egress.spawn_connection(egress.clone().serve_connection(stream, address));
            }
        });
        let mut listeners = self.listeners.borrow_mut();
        listeners.push_back((address, accepting));
        if listeners.len() > LISTENERS
            && let Some((_, oldest)) = listeners.pop_front()
        {
            oldest.abort();
        }
    }

    /// Returns the sandbox's end of a new connection, whose other end is served as a connection to `address`.
    pub fn open_socket_for(self: &Rc<Self>, address: SocketAddr) -> io::Result<std::net::TcpStream> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let theirs = std::net::TcpStream::connect(listener.local_addr()?)?;
        let (ours, peer) = listener.accept()?;
        // Another local user may have got to the listener first.
        if peer != theirs.local_addr()? {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        theirs.set_nodelay(true)?;
        ours.set_nonblocking(true)?;
        self.spawn_connection(self.clone().serve_connection(TcpStream::from_std(ours)?, address));
        Ok(theirs)
    }

    /// Serves a connection that the sandbox made to `address`. This is the check that counts: an earlier one, at the
    /// `connect` call, saw an address that the sandbox could still change.
    async fn serve_connection(self: Rc<Self>, stream: TcpStream, address: SocketAddr) -> io::Result<()> {
        if address.port() == DNS_PORT {
            return self.serve_dns_stream(stream).await;
        }
        let Some(permit) = self.admit_arrived(&stream, address).await else { return Ok(()) };
        self.relay(stream, Vec::new(), permit).await
    }
}

/// The addresses and ports that a grant names outright, which need no lookup.
fn fixed_addresses(grant: &HostGrant) -> Vec<SocketAddr> {
    let addresses: &[IpAddr] = match &grant.host {
        HostPattern::Address(address) => std::slice::from_ref(address),
        HostPattern::Loopback => &[Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        HostPattern::AnyPublic | HostPattern::Name(_) => &[],
    };
    let with_ports = |address: IpAddr| grant.fixed_ports().into_iter().map(move |port| SocketAddr::new(address, port));
    addresses.iter().copied().flat_map(with_ports).collect()
}

pub(crate) fn register_listener(listener: std::net::TcpListener) -> io::Result<TcpListener> {
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}
