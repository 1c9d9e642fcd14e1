//! Decides which names a sandbox may look up and which hosts it may connect to, given its grants.
//!
//! A connection is judged twice. [`judge_connection`] looks at the host that the sandbox asked for, before any lookup.
//! [`may_dial`] then looks at each address that the name turned out to have, because a granted name can point anywhere.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::hosts::{HostGrant, HostPattern};

/// What only the running machine knows. It is asked lazily, since each answer costs a system call.
pub trait ThisMachine {
    /// Whether one of this machine's interfaces has the address.
    fn has_address(&self, address: IpAddr) -> bool;

    /// Whether Toolweir's own page or HTTP endpoint listens on the port.
    fn serves_toolweir_on(&self, port: u16) -> bool;
}

/// A sandbox's wish to learn the address of a name.
#[derive(Clone, Copy)]
pub struct LookupRequest<'a> {
    pub grants: &'a [HostGrant],
    /// In lower case, without a last dot.
    pub name: &'a str,
}

/// Whether a name may be looked up, and on what grounds.
#[must_use]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LookupVerdict {
    /// The name is `localhost`, which needs no lookup.
    Loopback,
    /// A grant names it. The real lookup can wait until a connection is made.
    Named,
    /// The grant `*` covers it.
    AnyPublic,
    Refused,
}

/// A sandbox's wish to connect.
#[derive(Clone, Copy)]
pub struct ConnectionRequest<'a> {
    pub grants: &'a [HostGrant],
    pub machine: &'a dyn ThisMachine,
    /// A name, or an address as text.
    pub host: &'a str,
    pub port: u16,
}

/// Proof that a connection was admitted. Only [`judge_connection`] makes one, and a connection is relayed only with one.
#[derive(Debug, Clone)]
pub struct ConnectionPermit {
    host: String,
    port: u16,
    is_named: bool,
}

impl ConnectionPermit {
    /// A name, or an address as text. `localhost` has become `127.0.0.1`.
    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Whether the name inside the connection, in its TLS handshake or `Host` header, must be the granted one. One
    /// address of a content network serves many sites, so on the web's ports the address alone does not say which.
    pub fn must_keep_name(&self) -> bool {
        self.is_named && [80, 443].contains(&self.port)
    }

    /// Whether a grant names this host, as opposed to covering it with `*` or giving its address.
    pub fn is_named(&self) -> bool {
        self.is_named
    }
}

/// A name may be looked up if the sandbox may reach it on some port.
pub fn judge_lookup(LookupRequest { grants, name }: LookupRequest<'_>) -> LookupVerdict {
    if name == "localhost" {
        LookupVerdict::Loopback
    } else if grants.iter().any(|grant| grant.has_name(name)) {
        LookupVerdict::Named
    } else if grants.iter().any(|grant| grant.host == HostPattern::AnyPublic) && is_public_name(name) {
        LookupVerdict::AnyPublic
    } else {
        LookupVerdict::Refused
    }
}

/// Returns `None` if no grant covers the host and port.
pub fn judge_connection(request: ConnectionRequest<'_>) -> Option<ConnectionPermit> {
    let ConnectionRequest { grants, machine, host, port } = request;
    let host = if host == "localhost" { "127.0.0.1" } else { host };
    let is_named = grants.iter().any(|grant| grant.has_name(host) && grant.has_port(port));
    let is_allowed = match host.parse::<IpAddr>() {
        Ok(address) => {
            let address = SocketAddr::new(address, port);
            (grants_address(grants, address) || grants_any_public(grants, port)) && may_dial(grants, machine, address)
        }
        Err(_) => is_named || (grants_any_public(grants, port) && is_public_name(host)),
    };
    is_allowed.then(|| ConnectionPermit { host: host.into(), port, is_named })
}

/// Whether an admitted connection may go to `address`.
///
/// Loopback, private and link-local addresses need a grant of their own, whatever name led to them. Toolweir's own
/// page and endpoint are out of reach even with `localhost:*`.
pub fn may_dial(grants: &[HostGrant], machine: &dyn ThisMachine, address: SocketAddr) -> bool {
    if grants_address(grants, address) {
        !(machine.serves_toolweir_on(address.port()) && machine.has_address(address.ip()))
    } else {
        is_public(address.ip()) && !machine.has_address(address.ip())
    }
}

/// Whether the grant `*` covers this port.
pub fn grants_any_public(grants: &[HostGrant], port: u16) -> bool {
    grants.iter().any(|grant| grant.host == HostPattern::AnyPublic && grant.has_port(port))
}

fn grants_address(grants: &[HostGrant], address: SocketAddr) -> bool {
    grants.iter().any(|grant| grant.has_address(address.ip()) && grant.has_port(address.port()))
}

/// False for a name that plainly lies inside a network. The user's proxy may be the one to look a name up, and then
/// its address cannot be checked.
fn is_public_name(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, top)| {
        !["local", "localhost", "internal", "lan", "home", "corp", "arpa"].contains(&top)
            && !top.starts_with(|first: char| first.is_ascii_digit())
    })
}

/// False for loopback, private, link-local, shared, multicast and reserved addresses, however they are wrapped.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => match (embedded(address), address.segments()) {
            (Some(inner), _) => is_public_v4(inner),
            // Global unicast, except Teredo and the rest of the IETF's own block.
            (None, [first, second, ..]) => first & 0xe000 == 0x2000 && !(first == 0x2001 && second < 0x200),
        },
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    !matches!(
        address.octets(),
        [0 | 10 | 127 | 224.., ..]
            | [100, 64..=127, ..]
            | [169, 254, ..]
            | [172, 16..=31, ..]
            | [192, 168, ..]
            | [192, 0, 0, _]
            | [198, 18..=19, ..]
    )
}

/// The IPv4 address inside a NAT64 or 6to4 address.
fn embedded(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            Some((u32::from(high) << 16 | u32::from(low)).into())
        }
        _ => None,
    }
}
