//! The hosts that a server may reach, as the config writes them: `host`, `host:port`, `host:*`, `*.domain` and `*`.

use std::net::IpAddr;
use std::str::FromStr;

use url::{Host, Url};

/// How each database's addresses start, and its usual port.
pub(crate) const DATABASES: [(&str, u16); 4] =
    [("postgres", 5432), ("mysql", 3306), ("redis", 6379), ("mongodb", 27017)];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HostGrant {
    pub host: HostPattern,
    ports: Ports,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum HostPattern {
    AnyPublic,
    /// A name, or `*.domain`.
    Name(String),
    Address(IpAddr),
    /// `localhost`, in both address families.
    Loopback,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Ports {
    Web,
    One(u16),
    Any,
}

impl HostGrant {
    pub fn has_port(&self, port: u16) -> bool {
        self.ports == Ports::Any || self.fixed_ports().contains(&port)
    }

    /// The ports that it names. There are none if it allows any port.
    pub fn fixed_ports(&self) -> Vec<u16> {
        match self.ports {
            Ports::Web => vec![80, 443],
            Ports::One(port) => vec![port],
            Ports::Any => Vec::new(),
        }
    }

    pub fn has_name(&self, name: &str) -> bool {
        matches!(&self.host, HostPattern::Name(pattern) if is_host(name, pattern))
    }

    /// Whether the grant names this very address. `*` names none.
    pub fn has_address(&self, address: IpAddr) -> bool {
        match self.host {
            HostPattern::Address(granted) => granted == address.to_canonical(),
            HostPattern::Loopback => ["127.0.0.1", "::1"].contains(&address.to_canonical().to_string().as_str()),
            _ => false,
        }
    }

    /// Whether it names a service on this machine or a private network.
    pub fn is_local(&self) -> bool {
        match &self.host {
            HostPattern::AnyPublic => false,
            HostPattern::Name(name) => is_local(name),
            HostPattern::Address(address) => is_local_address(*address),
            HostPattern::Loopback => true,
        }
    }

    pub fn is_loopback(&self) -> bool {
        self.host == HostPattern::Loopback
            || matches!(self.host, HostPattern::Address(address) if address.is_loopback())
    }
}

/// A text in the user's config that should name a host, and does not.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "`{0}` is not a host. Write it like example.com, example.com:8080, example.com:* or *.example.com, or write * for any public host"
)]
pub struct InvalidHost(pub String);

impl FromStr for HostGrant {
    type Err = InvalidHost;

    fn from_str(text: &str) -> Result<Self, InvalidHost> {
        let invalid = || InvalidHost(text.into());
        let (host, ports) = match text.rsplit_once(':').filter(|(host, _)| !host.contains(':') || host.ends_with(']')) {
            Some((host, "*")) => (host, Ports::Any),
            Some((host, port)) => (host, Ports::One(port.parse().map_err(|_| invalid())?)),
            None => (text, if text == "*" { Ports::Any } else { Ports::Web }),
        };
        let (wildcard, host) = host.strip_prefix("*.").map_or(("", host), |domain| ("*.", domain));
        let host = match (host.parse(), Host::parse(host.trim_end_matches('.'))) {
            _ if host == "*" && wildcard.is_empty() => HostPattern::AnyPublic,
            (_, Ok(Host::Domain(name))) if name == "localhost" && wildcard.is_empty() => HostPattern::Loopback,
            (_, Ok(Host::Domain(name))) if is_plain_name(&name) => HostPattern::Name(format!("{wildcard}{name}")),
            (Ok(address), _) if wildcard.is_empty() => HostPattern::Address(address),
            (_, Ok(Host::Ipv6(address))) if wildcard.is_empty() => HostPattern::Address(address.to_canonical()),
            _ => return Err(invalid()),
        };
        Ok(Self { host, ports })
    }
}

pub fn is_plain_name(name: &str) -> bool {
    name.len() <= 253
        && name.split('.').all(|label| {
            !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        })
}

/// Whether `host` fits `pattern`, which is a host, or `*.domain` for any host under that domain.
pub fn is_host(host: &str, pattern: &str) -> bool {
    let pattern = pattern.to_ascii_lowercase();
    pattern
        .strip_prefix("*.")
        .map_or(host == pattern, |domain| host.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.')))
}

/// Whether a host's name or address says that it is on this machine or a private network.
pub fn is_local(host: &str) -> bool {
    const DOMAINS: [&str; 7] = [".localhost", ".local", ".internal", ".lan", ".corp", ".home.arpa", ".ts.net"];
    match host.trim_matches(['[', ']']).parse() {
        Ok(address) => is_local_address(address),
        Err(_) => !host.contains('.') || DOMAINS.iter().any(|domain| host.ends_with(domain)),
    }
}

pub(crate) fn is_local_address(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            let is_shared = matches!(address.octets(), [100, 64..=127, ..]);
            address.is_loopback()
                || address.is_private()
                || address.is_link_local()
                || address.is_unspecified()
                || is_shared
        }
        IpAddr::V6(address) => {
            address.is_loopback()
                || address.is_unique_local()
                || address.is_unicast_link_local()
                || address.is_unspecified()
        }
    }
}

/// The grant for a URL. One that is still a variable stays so, and is read again once it is expanded.
pub fn of_address(address: &str) -> Option<String> {
    if address.starts_with("${") {
        return Some(address.into());
    }
    let url = Url::parse(address).ok()?;
    let usual_port = DATABASES.into_iter().find(|(scheme, _)| url.scheme().starts_with(scheme));
    let host = url.host_str().filter(|host| !host.is_empty())?;
    Some(url.port().or(usual_port.map(|(_, port)| port)).map_or(host.into(), |port| format!("{host}:{port}")))
}

/// The host of an http or https URL that every parser reads the same way.
pub fn of_web_url(text: &str) -> Option<String> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()))?;
    let authority = text.split_once("://")?.1.split(['/', '?', '#']).next()?;
    let host = url.host_str()?;
    let port = authority.to_ascii_lowercase().strip_prefix(host).map(str::to_owned)?;
    let is_plain =
        port.is_empty() || port.strip_prefix(':').is_some_and(|port| port.bytes().all(|byte| byte.is_ascii_digit()));
    (is_plain && !text.contains(char::is_control)).then(|| host.trim_end_matches('.').to_owned())
}
