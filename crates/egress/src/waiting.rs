//! Holds a connection that no grant covers while the user is asked, and lets it go on after a yes.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use futures_util::FutureExt;
use tokio::io::Interest;
use tokio::net::{TcpSocket, TcpStream};
use toolweir_policy::decide::network::{ConnectionPermit, ThisMachine};

use crate::egress::{Egress, grant_for};
use crate::policy::{EgressEvent, Hold};

/// What becomes of a `connect` that no grant covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ungranted {
    /// It succeeds. The connection is checked again when it arrives, and may wait there.
    GoesOn,
    Refused,
    /// Nothing listens on that port of this machine, so it fails as it would without a sandbox.
    NothingListens,
}

impl Egress {
    /// Decides on a `connect` that was not admitted. It may wait for the user.
    pub async fn answer_ungranted(&self, address: SocketAddr) -> Ungranted {
        let (host, port) = (self.host_at(address.ip()), address.port());
        if self.is_closed_port(&host, port) {
            return Ungranted::NothingListens;
        }
        let goes_on =
            self.policy.hold(&grant_for(&host, port)) == Some(Hold::AfterConnect) || self.ask(&host, port).await;
        if goes_on { Ungranted::GoesOn } else { Ungranted::Refused }
    }

    /// Admits a connection that has arrived, asking the user if need be.
    pub(crate) async fn admit_arrived(&self, stream: &TcpStream, address: SocketAddr) -> Option<ConnectionPermit> {
        if let Some(permit) = self.admit_address(address).await {
            return Some(permit);
        }
        let permit = self.admit_or_ask(&self.host_at(address.ip()), address.port()).await?;
        // A request that the program has given up on must not take effect afterwards.
        if stream
            .ready(Interest::READABLE)
            .now_or_never()
            .and_then(Result::ok)
            .is_some_and(|state| state.is_read_closed())
        {
            self.policy.handle_event(EgressEvent::GaveUp);
            return None;
        }
        Some(permit)
    }

    /// Admits a host, asking the user if need be. It reports a refusal.
    pub(crate) async fn admit_or_ask(&self, host: &str, port: u16) -> Option<ConnectionPermit> {
        match self.admit_host(host, port).await {
            None if self.ask(host, port).await => self.admit_host(host, port).await,
            permit => permit,
        }
    }

    /// Waits for the user, and adds the grant after a yes. It reports a refusal.
    pub(crate) async fn ask(&self, host: &str, port: u16) -> bool {
        let grant = grant_for(host, port);
        if self.is_closed_port(host, port) {
            return false;
        } else if self.policy.hold(&grant).is_none() {
            self.report_refused_host(host, port);
            return false;
        }
        let is_allowed = self.policy.wait_for_grant(&grant).await;
        let Some(grant) = grant.parse().ok().filter(|_| is_allowed) else { return false };
        let grants = self.grants();
        if !grants.contains(&grant) {
            self.grants.replace(grants.iter().cloned().chain([grant]).collect());
        }
        true
    }

    /// Whether it is a loopback port that a grant would not open: nothing listens there, or Toolweir itself does.
    fn is_closed_port(&self, host: &str, port: u16) -> bool {
        let addresses: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        ["localhost", "127.0.0.1", "::1"].contains(&host)
            && (!addresses.into_iter().any(|address| may_be_taken((address, port).into()))
                || self.machine.serves_toolweir_on(port))
    }
}

/// Whether something may listen on `address`. Binding tells, and unlike connecting it reaches no service.
fn may_be_taken(address: SocketAddr) -> bool {
    let Ok(socket) = (if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }) else { return false };
    // On Linux this leaves the port open to a service that starts at this moment. Elsewhere it would hide a listener.
    let bound = socket.set_reuseaddr(cfg!(target_os = "linux")).and_then(|()| socket.bind(address));
    bound.is_err_and(|error| error.kind() != ErrorKind::AddrNotAvailable)
}
