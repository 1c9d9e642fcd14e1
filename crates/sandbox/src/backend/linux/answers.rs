//! Answers each `connect` that leads out of a sandbox, as its egress decides.

use std::net::SocketAddr;
use std::rc::Rc;

use futures_util::StreamExt;
use toolweir_egress::{DNS_PORT, Egress, Ungranted};

use super::connects::{ConnectListener, PendingCall};

/// The most calls that wait for a decision at once. Others wait their turn.
const UNDECIDED: usize = 256;

pub struct ConnectAnswers {
    pub egress: Rc<Egress>,
    /// Whether the sandbox has a network namespace of its own, which is then the boundary.
    pub is_contained: bool,
}

impl ConnectAnswers {
    /// Runs until the sandbox ends. A call whose decision takes long holds up no other.
    pub async fn serve(self, mut connects: ConnectListener) {
        connects.pending_calls().for_each_concurrent(UNDECIDED, |attempt| self.answer(attempt)).await;
    }

    async fn answer(&self, attempt: PendingCall<'_>) {
        if attempt.is_signal() {
            return attempt.signal_if_inside();
        }
        match attempt.address() {
            Some(address) if self.is_contained => self.answer_inside_namespace(attempt, address).await,
            Some(address) => self.answer_with_socket(attempt, address).await,
            // It has changed since the supervisor looked at it.
            None => attempt.refuse(),
        }
    }

    /// An admitted connection goes to a listener that the egress opens inside the namespace.
    async fn answer_inside_namespace(&self, attempt: PendingCall<'_>, address: SocketAddr) {
        if !attempt.is_tcp() {
            attempt.connect_inside_namespace();
        } else if self.admits(address).await || self.goes_on_ungranted(&attempt, address).await {
            self.egress.listen_at(address).await;
            attempt.connect_inside_namespace();
        }
    }

    /// The caller's socket is replaced by one that is already connected to the egress.
    async fn answer_with_socket(&self, attempt: PendingCall<'_>, address: SocketAddr) {
        let socket = if self.egress.is_proxy(address) {
            std::net::TcpStream::connect(address)
        } else if self.admits(address).await || self.goes_on_ungranted(&attempt, address).await {
            self.egress.open_socket_for(address)
        } else {
            return;
        };
        match socket {
            Ok(socket) => attempt.hand_over(socket),
            Err(_) => attempt.refuse(),
        }
    }

    async fn admits(&self, address: SocketAddr) -> bool {
        address.port() == DNS_PORT || self.egress.admit_address(address).await.is_some()
    }

    /// It may wait for the user. A call that is not to go on has been answered.
    async fn goes_on_ungranted(&self, attempt: &PendingCall<'_>, address: SocketAddr) -> bool {
        match self.egress.answer_ungranted(address).await {
            Ungranted::GoesOn => return true,
            Ungranted::Refused => attempt.refuse(),
            Ungranted::NothingListens => attempt.respond(libc::ECONNREFUSED, 0),
        }
        false
    }
}
