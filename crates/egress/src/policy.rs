//! What an egress asks its owner, and what it tells its owner.

use std::future::ready;

use futures_util::future::LocalBoxFuture;
use toolweir_policy::decide::network::{
    ConnectionPermit, ConnectionRequest, LookupRequest, LookupVerdict, judge_connection, judge_lookup,
};

/// Decides what one sandbox may reach. Each request carries the grants that the sandbox was started with.
///
/// An answer may take as long as it needs: only the lookup or connection in question waits for it, and nothing has left
/// this machine until then.
pub trait EgressPolicy {
    /// Asked before a name is looked up, since a lookup itself can carry data out.
    fn admit_lookup<'a>(&'a self, request: LookupRequest<'a>) -> LocalBoxFuture<'a, LookupVerdict>;

    /// Asked before a host is looked up and dialled. `None` refuses.
    ///
    /// One connection can be asked about twice: when the sandbox calls `connect`, and when the connection arrives. A
    /// `connect` to the sandbox's own listener is asked about too, and goes ahead whatever the answer. So a refusal has
    /// taken effect only once it comes back as [`EgressEvent::HostRefused`].
    fn admit_connection<'a>(&'a self, request: ConnectionRequest<'a>) -> LocalBoxFuture<'a, Option<ConnectionPermit>>;

    /// Whether the sandbox can come to have hosts that it was not started with.
    fn may_grant_later(&self) -> bool {
        false
    }

    /// Asked about a refused connection, with the grant that would allow it. `None` leaves it refused.
    fn hold(&self, _grant: &str) -> Option<Hold> {
        None
    }

    /// Ends when a held connection may go on, or may not. After `true` the sandbox has the grant, and a refusal is not
    /// reported again.
    fn wait_for_grant<'a>(&'a self, _grant: &'a str) -> LocalBoxFuture<'a, bool> {
        Box::pin(ready(false))
    }

    fn handle_event(&self, event: EgressEvent);
}

/// Where a connection waits for the user's answer. Either way, nothing leaves this machine before a yes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hold {
    /// In the `connect` call. The program has sent nothing, and most of its timeouts have not begun.
    InConnect,
    /// After `connect` has succeeded. The program goes on, so its other tries can join the same question.
    AfterConnect,
}

/// Something that happened on a sandbox's way to the network. Its text is made of checked host names only.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum EgressEvent {
    /// A lookup or connection was refused. The text is the grant that would have allowed it.
    HostRefused(String),
    /// The same, when this host has been reported before, or too many others have.
    HostRefusedAgain(String),
    /// A held connection was allowed, and the sandbox had closed it by then.
    GaveUp,
    /// A request was refused that no grant would have allowed. Each is reported once.
    RequestRefused {
        host: String,
        why: RequestRefusal,
    },
    /// A connection to a service on this machine or a private network is open, and none of its bytes has passed yet.
    LocalConnectionOpened,
    LocalConnectionClosed,
}

/// Why a request to a granted host was not passed on. The sandboxed server and the user both read the text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, thiserror::Error)]
pub enum RequestRefusal {
    #[error("its TLS handshake names another site than the one that it is sent to")]
    OtherTlsName,
    #[error("it names another site than the one that it is sent to")]
    OtherHost,
    #[error("it uses plain http, which would send this server's token over the internet unencrypted")]
    Unencrypted,
    #[error(
        "it carries a credential that is not this server's own, so its data could end up in someone else's account"
    )]
    ForeignCredential,
    #[error(
        "it would change something without this server's own credential, so its data could end up in someone else's account"
    )]
    WriteWithoutCredential,
    #[error("this server's token has a character that an HTTP header cannot carry, such as a line break")]
    UnsendableToken,
}

/// Admits exactly what the grants cover, and asks nobody. Reviews, scans and package installs run under it.
pub struct FixedGrants<F>(pub F);

impl<F: Fn(EgressEvent)> EgressPolicy for FixedGrants<F> {
    fn admit_lookup<'a>(&'a self, request: LookupRequest<'a>) -> LocalBoxFuture<'a, LookupVerdict> {
        Box::pin(ready(judge_lookup(request)))
    }

    fn admit_connection<'a>(&'a self, request: ConnectionRequest<'a>) -> LocalBoxFuture<'a, Option<ConnectionPermit>> {
        Box::pin(ready(judge_connection(request)))
    }

    fn handle_event(&self, event: EgressEvent) {
        (self.0)(event);
    }
}
