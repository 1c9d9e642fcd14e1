//! Carries an admitted connection to its host, and reads as much of it as its grant requires.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use toolweir_net::tls::server_name;
use toolweir_net::{RewoundStream, rewind};
use toolweir_policy::decide::network::{ConnectionPermit, may_dial};
use toolweir_policy::hosts::{self, HostGrant};

use crate::egress::Egress;
use crate::policy::{EgressEvent, EgressPolicy, RequestRefusal};

/// How long a connection that must be read may stay silent at its start.
const FIRST_BYTES_TIMEOUT: Duration = Duration::from_secs(60);
/// The first byte of every TLS connection.
const TLS_HANDSHAKE: u8 = 0x16;

impl Egress {
    /// Carries the sandbox's `stream` to the permit's host. `early` is what has been read of it already.
    ///
    /// TLS is decrypted only toward a host that has a credential. Otherwise only the name in its handshake is read.
    pub(crate) async fn relay(
        self: Rc<Self>,
        mut stream: TcpStream,
        mut early: Vec<u8>,
        permit: ConnectionPermit,
    ) -> io::Result<()> {
        stream.set_nodelay(true)?;
        if self.must_read(&permit) {
            if early.is_empty() && timeout(FIRST_BYTES_TIMEOUT, stream.read_buf(&mut early)).await?? == 0 {
                return Ok(());
            }
            if early[0] != TLS_HANDSHAKE {
                return self.serve_http(rewind(stream, early.into()), permit, false).await;
            }
            let name = timeout(FIRST_BYTES_TIMEOUT, server_name(&mut stream, &mut early)).await??;
            if permit.is_named() && name.as_deref() != Some(permit.host()) {
                self.report_refusal(EgressEvent::RequestRefused {
                    host: permit.host().into(),
                    why: RequestRefusal::OtherTlsName,
                });
                return Ok(());
            }
            if let Some(authority) = self.authority.as_ref().filter(|_| self.credentials_for(&permit).next().is_some())
            {
                let acceptor = TlsAcceptor::from(authority.serving(name.as_deref().unwrap_or(permit.host()))?);
                return self
                    .clone()
                    .serve_http(acceptor.accept(rewind(stream, early.into())).await?, permit, true)
                    .await;
            }
        }
        let (mut upstream, _local) = self.dial(&permit).await?;
        upstream.write_all(&early).await?;
        tokio::io::copy_bidirectional(&mut stream, &mut upstream).await.map(drop)
    }

    /// Connects to the permit's host, at an address that the policy allows. The caller keeps the second value for as long
    /// as the connection.
    pub(crate) async fn dial(&self, permit: &ConnectionPermit) -> io::Result<(RewoundStream, Option<LocalConnection>)> {
        let refused = Cell::new(None);
        let mut admit = |address| {
            let is_allowed = may_dial(&self.grants(), &self.machine, address);
            refused.set(refused.get().or((!is_allowed).then_some(address)));
            is_allowed
        };
        let mut outcome = self.dialer.dial(permit.host(), permit.port(), &mut admit).await;
        // A development server may listen on only one of the two loopback addresses. The sandbox will not try the other
        // itself, since its own `connect` has already succeeded.
        let twin = [("127.0.0.1", "::1"), ("::1", "127.0.0.1")].into_iter().find(|(host, _)| *host == permit.host());
        if let (Err(_), Some((_, twin))) = (&outcome, twin) {
            outcome = self.dialer.dial(twin, permit.port(), &mut admit).await.or(outcome);
        }
        // A name that leads into a private network needs a grant of that address too.
        if let Some(address) = refused.get()
            && outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
            && self.ask(&address.ip().to_string(), address.port()).await
        {
            outcome = self.dialer.dial(permit.host(), permit.port(), &mut admit).await;
        }
        let (host, port) = (permit.host(), permit.port());
        match &outcome {
            Ok(_) => tracing::debug!("A sandbox has connected to {host}, port {port}."),
            Err(error) => tracing::debug!("A sandbox could not connect to {host}, port {port}: {error}"),
        }
        let stream = outcome?;
        let local = if self.grants().iter().any(HostGrant::is_local) && self.is_local(permit, &stream) {
            Some(LocalConnection::open(self.policy.clone()))
        } else {
            None
        };
        Ok((stream, local))
    }

    /// Whether the connection goes to a local service. The address that answered decides, since any name can lead to a
    /// local one. Behind a proxy, only the name is known.
    fn is_local(&self, permit: &ConnectionPermit, stream: &RewoundStream) -> bool {
        if self.dialer.is_proxied(permit.host(), permit.port()) {
            return hosts::is_local(permit.host());
        }
        stream.writer().peer_addr().ok().is_none_or(|peer| hosts::is_local(&peer.ip().to_string()))
    }
}

/// A connection to a local service, which the policy takes for open until this value is dropped.
pub(crate) struct LocalConnection(Rc<dyn EgressPolicy>);

impl LocalConnection {
    fn open(policy: Rc<dyn EgressPolicy>) -> Self {
        policy.handle_event(EgressEvent::LocalConnectionOpened);
        Self(policy)
    }
}

impl Drop for LocalConnection {
    fn drop(&mut self) {
        self.0.handle_event(EgressEvent::LocalConnectionClosed);
    }
}
