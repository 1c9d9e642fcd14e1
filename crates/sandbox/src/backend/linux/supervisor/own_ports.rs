//! Knows the TCP ports that the server listens on, and keeps them private where it shares the machine's network.

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

use crate::backend::linux::sys;

/// The listeners that are remembered for one port. Several workers can share a port.
const SHARING: usize = 64;

pub struct OwnPorts {
    /// The inode numbers of the sockets that the server has listened with, by port. Some have been closed since.
    listeners: HashMap<u16, VecDeque<u64>>,
    /// For asking the kernel about sockets. It is opened with the first listener.
    diagnostics: Option<OwnedFd>,
    /// `None` in a network namespace.
    key: Option<String>,
}

impl OwnPorts {
    pub fn new(has_own_network: bool) -> Self {
        let key = (!has_own_network).then(|| toolweir_store::random_hex(16));
        Self { listeners: HashMap::new(), diagnostics: None, key }
    }

    /// Listens with one of the server's TCP sockets.
    pub fn listen(&mut self, socket: &OwnedFd, backlog: i32) -> Result<(), Errno> {
        if self.diagnostics.is_none() {
            let protocol = Some(net::netlink::SOCK_DIAG);
            let opened = net::socket_with(AddressFamily::NETLINK, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol);
            self.diagnostics = Some(opened?);
        }
        self.make_private(socket)?;
        net::listen(socket, backlog)?;
        let port = SocketAddr::try_from(net::getsockname(socket)?)?.port();
        let known = self.listeners.entry(port).or_default();
        known.push_front(rustix::fs::fstat(socket)?.st_ino);
        known.truncate(SHARING);
        Ok(())
    }

    /// Has the kernel sign each of the socket's packets with this sandbox's key (RFC 2385), and drop all others.
    ///
    /// So nothing outside can connect to such a listener, and such a connection can reach no listener outside, even one
    /// that has taken the port since it was checked. The filter keeps the server from changing the key.
    pub fn make_private(&self, socket: &OwnedFd) -> Result<(), Errno> {
        let Some(key) = &self.key else { return Ok(()) };
        let families: &[IpAddr] = match net::sockopt::socket_domain(socket)? {
            AddressFamily::INET => &[Ipv4Addr::UNSPECIFIED.into()],
            _ => &[Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.to_ipv6_mapped().into()],
        };
        families.iter().try_for_each(|family| sys::sign_packets(socket.as_fd(), *family, key.as_bytes()))
    }

    /// Whether a connection to `address` would reach a listener of the server's.
    pub fn is_listening_at(&self, address: SocketAddr) -> bool {
        let Some(known) = self.listeners.get(&address.port()) else { return false };
        let host = match address.ip().to_canonical() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            host => host,
        };
        host.is_loopback() && self.find_listener(host, address.port()).is_some_and(|inode| known.contains(&inode))
    }

    /// Asks the kernel for the inode number of the socket that listens there. That is one lookup in a hash table, where
    /// `/proc/net/tcp` would walk every connection on the machine.
    fn find_listener(&self, host: IpAddr, port: u16) -> Option<u64> {
        const BY_FAMILY: u16 = 20;
        const REQUEST_BYTES: usize = 72;
        const INODE_AT: usize = 84;
        let (family, host) = match host {
            IpAddr::V4(host) => (libc::AF_INET, &host.octets()[..]),
            IpAddr::V6(host) => (libc::AF_INET6, &host.octets()[..]),
        };
        // A netlink header and a `struct inet_diag_req_v2`.
        let mut request = [0; REQUEST_BYTES];
        for (at, field) in [
            (0, &(REQUEST_BYTES as u32).to_ne_bytes()[..]),
            (4, &BY_FAMILY.to_ne_bytes()),
            (6, &(libc::NLM_F_REQUEST as u16).to_ne_bytes()),
            (16, &[family as u8, libc::IPPROTO_TCP as u8]),
            (24, &port.to_be_bytes()),
            (28, host),
            // With any cookie.
            (64, &[0xff; 8]),
        ] {
            request[at..][..field.len()].copy_from_slice(field);
        }
        let (socket, mut answer) = (self.diagnostics.as_ref()?, [0; INODE_AT + 4]);
        net::send(socket, &request, SendFlags::empty()).ok()?;
        net::recv(socket, &mut answer, RecvFlags::DONTWAIT).ok()?;
        let inode = u32::from_ne_bytes(*answer.last_chunk()?);
        (answer[4..6] == BY_FAMILY.to_ne_bytes()).then_some(inode.into())
    }
}
