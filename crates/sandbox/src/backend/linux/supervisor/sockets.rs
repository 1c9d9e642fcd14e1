//! Answers each `listen`, and each `connect` that stays inside the sandbox. The gateway answers the others.
//!
//! Where the kernel would not keep a call inside, the supervisor makes it on its own copies of the socket and the
//! address. Another thread could change either after a check.

use std::io::Read;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs::{OFlags, fcntl_getfl};
use rustix::io::{Errno, ioctl_fionbio};
use rustix::net::{self, AddressFamily, SocketAddrAny, SocketAddrUnix};

use super::Supervisor;
use super::own_ports::OwnPorts;
use super::request::CallerPath;
use super::resolve::OpenFile;
use crate::backend::linux::connects::{Destination, ENCODED_BYTES, PendingCall};
use crate::backend::linux::landlock;
use crate::spec::SandboxSpec;

pub struct SocketCalls {
    ports: OwnPorts,
    has_own_network: bool,
    /// Where the unix sockets that the server may reach lie. `None` where the kernel lets it reach no others.
    places: Option<Vec<PathBuf>>,
}

impl SocketCalls {
    pub fn new(spec: &SandboxSpec) -> Self {
        let has_own_network = spec.needs_namespaces();
        let places = (!landlock::confines_sockets()).then(|| spec.socket_places().collect());
        Self { ports: OwnPorts::new(has_own_network), has_own_network, places }
    }

    /// Whether the gateway must hand back the connections that it admits, and not let them go on by themselves.
    pub fn takes_admitted_calls(&self) -> bool {
        self.has_own_network && self.places.is_some()
    }

    /// Returns whether it has taken the call.
    pub fn answer(&mut self, supervisor: &Arc<Supervisor>, attempt: &PendingCall<'_>) -> bool {
        let outcome = if attempt.is(libc::SYS_listen) {
            self.listen(attempt)
        } else if !attempt.is(libc::SYS_connect) {
            return false;
        } else {
            match attempt.destination() {
                Ok(Destination::Internet(address)) if self.ports.is_listening_at(address) => {
                    self.connect_to_own_port(supervisor, attempt, address)
                }
                // Programs try both addresses of `localhost`, and the other one is no request for the user's port.
                Ok(Destination::Internet(address)) if self.is_beside_own_port(address) => Err(Errno::CONNREFUSED),
                Ok(Destination::Internet(_)) => return false,
                Ok(local) => self.connect_locally(supervisor, attempt, local),
                Err(error) => Err(error),
            }
        };
        if let Err(error) = outcome {
            attempt.respond(error.raw_os_error(), 0);
        }
        true
    }

    fn listen(&mut self, attempt: &PendingCall<'_>) -> Result<(), Errno> {
        let (socket, backlog) = (attempt.copy_socket()?, attempt.call.data.args[1] as i32);
        let address = net::getsockname(&socket)?;
        if address.address_family() != AddressFamily::UNIX {
            self.ports.listen(&socket, backlog)?;
        } else if self.has_own_network || SocketAddrUnix::try_from(address)?.path_bytes().is_some() {
            net::listen(&socket, backlog)?;
        } else {
            // An abstract name is the whole machine's, so the server could pose as the user's display.
            return Err(Errno::ACCESS);
        }
        attempt.respond(0, 0);
        Ok(())
    }

    fn is_beside_own_port(&self, address: SocketAddr) -> bool {
        let both = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        both.contains(&address.ip().to_canonical())
            && both.into_iter().any(|host| self.ports.is_listening_at(SocketAddr::new(host, address.port())))
    }

    fn connect_to_own_port(
        &self,
        supervisor: &Arc<Supervisor>,
        attempt: &PendingCall<'_>,
        address: SocketAddr,
    ) -> Result<(), Errno> {
        if self.has_own_network && self.places.is_none() {
            attempt.let_the_kernel_decide();
            return Ok(());
        }
        let socket = attempt.copy_socket()?;
        self.ports.make_private(&socket)?;
        supervisor.connect(attempt, socket, address.into(), None)
    }

    fn connect_locally(
        &self,
        supervisor: &Arc<Supervisor>,
        attempt: &PendingCall<'_>,
        destination: Destination,
    ) -> Result<(), Errno> {
        let Some(places) = &self.places else {
            attempt.let_the_kernel_decide();
            return Ok(());
        };
        match destination {
            Destination::Path(text) => {
                let name = CallerPath { base: libc::AT_FDCWD, text, follows: true };
                let file = supervisor.files.lock().map_err(|_| Errno::ACCESS)?.resolver.find_file(attempt, &name)?;
                if !places.iter().any(|place| file.path.starts_with(place)) {
                    return Err(Errno::ACCESS);
                }
                // The check and the connection use one open file, so no link can be swapped between them.
                let address = SocketAddrUnix::new(file.held_path())?.into();
                supervisor.connect(attempt, attempt.copy_socket()?, address, Some(file))
            }
            Destination::Abstract(name) if self.has_own_network => {
                let address = SocketAddrUnix::new_abstract_name(&name)?.into();
                supervisor.connect(attempt, attempt.copy_socket()?, address, None)
            }
            Destination::Nowhere => net::connect_unspec(attempt.copy_socket()?).map(|()| attempt.respond(0, 0)),
            _ => Err(Errno::ACCESS),
        }
    }
}

impl Supervisor {
    /// Makes each connection that the gateway has admitted. The network namespace is the boundary for those.
    pub(super) fn connect_admitted(self: Arc<Self>, mut admitted: UnixStream) {
        let mut encoded = [0; ENCODED_BYTES];
        while admitted.read_exact(&mut encoded).is_ok() {
            let attempt = PendingCall::decoded(self.listener.as_fd(), &encoded);
            let connect = || match attempt.destination()? {
                Destination::Internet(address) => self.connect(&attempt, attempt.copy_socket()?, address.into(), None),
                _ => Err(Errno::ACCESS),
            };
            connect().unwrap_or_else(|error| attempt.respond(error.raw_os_error(), 0));
        }
    }

    /// Connects the caller's socket and answers the call, while other calls go on. `file` is what `address` names.
    fn connect(
        self: &Arc<Self>,
        attempt: &PendingCall<'_>,
        socket: OwnedFd,
        address: SocketAddrAny,
        file: Option<OpenFile>,
    ) -> Result<(), Errno> {
        if fcntl_getfl(&socket)?.contains(OFlags::NONBLOCK) {
            return net::connect(&socket, &address).map(|()| attempt.respond(0, 0));
        }
        ioctl_fionbio(&socket, true)?;
        // On one machine the handshake is over at once, unless the listener's queue is full.
        let outcome = match net::connect(&socket, &address) {
            Err(Errno::INPROGRESS) => net::connect(&socket, &address),
            outcome => outcome,
        };
        ioctl_fionbio(&socket, false)?;
        if !matches!(outcome, Err(Errno::ALREADY | Errno::AGAIN)) {
            return outcome.map(|()| attempt.respond(0, 0));
        }
        self.finish_on_thread(attempt, move |_, attempt| {
            attempt.respond(net::connect(&socket, &address).err().map_or(0, Errno::raw_os_error), 0);
            drop(file);
        });
        Ok(())
    }
}
