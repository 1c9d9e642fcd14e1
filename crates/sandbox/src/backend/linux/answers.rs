//! Answers each `connect` that a sandbox makes, as its egress decides.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::rc::Rc;

use futures_util::StreamExt;
use toolweir_egress::{DNS_PORT, Egress};

use super::connects::{ConnectListener, PendingCall};

/// The most calls that wait for a decision at once. Others wait their turn.
const UNDECIDED: usize = 256;

pub struct ConnectAnswers {
    pub egress: Rc<Egress>,
    /// Whether the sandbox has a network namespace of its own, which is then the boundary.
    pub is_contained: bool,
    /// Where the unix sockets that it may reach lie.
    pub socket_places: Vec<PathBuf>,
}

impl ConnectAnswers {
    /// Runs until the sandbox ends. A call whose decision takes long holds up no other.
    pub async fn serve(self, mut connects: ConnectListener) {
        // From ABI 9, Landlock refuses every TCP connection and every socket that is not the server's own.
        let kernel_refuses = self.is_contained || super::landlock_abi() >= 9;
        connects.pending_calls().for_each_concurrent(UNDECIDED, |attempt| self.answer(attempt, kernel_refuses)).await;
    }

    async fn answer(&self, attempt: PendingCall<'_>, kernel_refuses: bool) {
        if attempt.is_listen() {
            return attempt.listen_if_local();
        } else if attempt.is_signal() {
            return attempt.signal_if_inside();
        }
        match attempt.address() {
            Some(address) if self.is_contained => self.answer_inside_namespace(attempt, address).await,
            Some(address) => self.answer_with_socket(attempt, address).await,
            None if kernel_refuses => attempt.let_the_kernel_decide(),
            None => attempt.connect_within(&self.socket_places),
        }
    }

    /// An admitted connection goes to a listener that the egress opens inside the namespace.
    async fn answer_inside_namespace(&self, attempt: PendingCall<'_>, address: SocketAddr) {
        if !attempt.is_tcp() {
            attempt.let_the_kernel_decide();
        } else if self.admits(address).await {
            self.egress.listen_at(address).await;
            attempt.let_the_kernel_decide();
        } else if attempt.is_own_listener(address) {
            attempt.let_the_kernel_decide();
        } else {
            self.refuse(attempt, address);
        }
    }

    /// The caller's socket is replaced by one that is already connected to the egress.
    async fn answer_with_socket(&self, attempt: PendingCall<'_>, address: SocketAddr) {
        let socket = if self.egress.is_proxy(address) {
            std::net::TcpStream::connect(address)
        } else if self.admits(address).await {
            self.egress.open_socket_for(address)
        } else {
            return self.refuse(attempt, address);
        };
        match socket {
            Ok(socket) => attempt.hand_over(socket),
            Err(_) => attempt.refuse(),
        }
    }

    async fn admits(&self, address: SocketAddr) -> bool {
        address.port() == DNS_PORT || self.egress.admit_address(address).await.is_some()
    }

    fn refuse(&self, attempt: PendingCall<'_>, address: SocketAddr) {
        self.egress.report_refused_address(address);
        attempt.refuse();
    }
}
