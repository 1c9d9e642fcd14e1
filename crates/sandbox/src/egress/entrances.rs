//! How a sandbox's connection reaches the gateway: a listener inside its namespace, a swapped socket, or a proxy.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::rc::Rc;

use base64::Engine;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use toolweir_policy::hosts::{HostPattern, is_plain_name};
use toolweir_store::random_hex;

use super::{CONNECTIONS, Egress};
use crate::spawn::Control;

const LISTENERS: usize = 128;
const DNS_PORT: u16 = 53;

impl Egress {
    /// Takes over what the keeper has handed out. `connects` are the seccomp listener, the supervisor's socket and the keeper.
    pub async fn attach(
        self: &Rc<Self>,
        control: Rc<Control>,
        connects: Option<(OwnedFd, OwnedFd, u32)>,
        dns: Option<OwnedFd>,
        socket_places: Vec<PathBuf>,
    ) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        if let Some((listener, passed, keeper)) = connects {
            let connects = crate::linux::connects::Connects::new(listener, passed, keeper)?;
            self.spawn(self.clone().answer_connects(connects, socket_places));
        }
        #[cfg(not(target_os = "linux"))]
        drop((connects, socket_places));
        let Some(dns) = dns.map(std::net::UdpSocket::from) else { return Ok(()) };
        dns.set_nonblocking(true)?;
        self.spawn(self.clone().serve_dns(UdpSocket::from_std(dns)?));
        self.control.replace(Some(control));
        for grant in &self.grants {
            let addresses: &[IpAddr] = match &grant.host {
                HostPattern::Address(address) => std::slice::from_ref(address),
                HostPattern::Loopback => &[Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
                _ => &[],
            };
            for (address, port) in
                addresses.iter().flat_map(|address| grant.fixed_ports().into_iter().map(move |port| (*address, port)))
            {
                self.listen((address, port).into()).await;
            }
        }
        Ok(())
    }

    /// Opens the fixed ports of a name before its address is given out, so they work where `connect` is not reported.
    pub(super) async fn listen_for(self: &Rc<Self>, name: &str, address: IpAddr) {
        let ports = self.grants.iter().filter(|grant| grant.has_name(name)).flat_map(|grant| grant.fixed_ports());
        for port in
            ports.chain([80, 443].into_iter().filter(|port| self.has_any_public(Some(*port)) && !address.is_loopback()))
        {
            self.listen((address, port).into()).await;
        }
    }

    /// If the server has that port itself, it keeps it.
    async fn listen(self: &Rc<Self>, address: SocketAddr) {
        let control = self
            .control
            .borrow()
            .clone()
            .filter(|_| !self.listeners.borrow().iter().any(|(known, _)| *known == address));
        let Some(control) = control else { return };
        let opened = control.listen(address).await.map(std::net::TcpListener::from);
        let Ok(listener) =
            opened.and_then(|listener| listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener)))
        else {
            return;
        };
        let egress = self.clone();
        let accepting = self.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                egress.accept(stream, address);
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

    /// A connection that the sandbox made to `address`.
    fn accept(self: &Rc<Self>, stream: TcpStream, address: SocketAddr) {
        let (host, egress) = (self.host_at(address.ip()), self.clone());
        match self.admit(&host, address.port()) {
            _ if address.port() == DNS_PORT => self.start_connection(egress.serve_dns_stream(stream)),
            Some(target) => self.start_connection(egress.relay(stream, Vec::new(), target)),
            None => self.refuse(&host, address.port()),
        }
    }

    pub(super) fn start_connection(&self, work: impl Future<Output = io::Result<()>> + 'static) {
        if Rc::strong_count(&self.connections) <= CONNECTIONS {
            let counted = self.connections.clone();
            self.spawn(async move { drop((work.await, counted)) });
        }
    }

    #[cfg(target_os = "linux")]
    async fn answer_connects(
        self: Rc<Self>,
        mut connects: crate::linux::connects::Connects,
        socket_places: Vec<PathBuf>,
    ) {
        let is_contained = self.mode == crate::Mode::Namespaces;
        // From ABI 9, Landlock refuses every TCP connection and every socket that is not the server's own.
        let kernel_refuses = is_contained || crate::linux::landlock_abi() >= 9;
        while let Ok(attempt) = connects.next().await {
            if attempt.is_listen() {
                attempt.listen_if_local();
                continue;
            } else if attempt.is_signal() {
                attempt.signal_if_inside();
                continue;
            }
            let Some(address) = attempt.address() else {
                if kernel_refuses {
                    attempt.let_the_kernel_decide()
                } else {
                    attempt.connect_within(&socket_places)
                }
                continue;
            };
            let host = self.host_at(address.ip());
            let is_proxy = self.proxy_port.get() == Some(address.port()) && address.ip().is_loopback();
            let is_allowed = address.port() == DNS_PORT || is_proxy || self.admit(&host, address.port()).is_some();
            if !is_contained && is_allowed {
                match self.swapped_socket(address, is_proxy) {
                    Ok(socket) => attempt.hand_over(socket),
                    Err(_) => attempt.refuse(),
                }
            } else if is_contained && (is_allowed || !attempt.is_tcp()) {
                if attempt.is_tcp() {
                    self.listen(address).await;
                }
                attempt.let_the_kernel_decide();
            } else if is_contained && attempt.is_own_listener(address) {
                attempt.let_the_kernel_decide();
            } else {
                self.refuse(&host, address.port());
                attempt.refuse();
            }
        }
    }

    /// The server's end of a new connection to the gateway, which treats it as one to `address`.
    #[cfg(target_os = "linux")]
    fn swapped_socket(self: &Rc<Self>, address: SocketAddr, is_proxy: bool) -> io::Result<std::net::TcpStream> {
        if is_proxy {
            return std::net::TcpStream::connect(address);
        }
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let theirs = std::net::TcpStream::connect(listener.local_addr()?)?;
        let (ours, peer) = listener.accept()?;
        // Another local user may have got to the listener first.
        if peer != theirs.local_addr()? {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        theirs.set_nodelay(true)?;
        ours.set_nonblocking(true)?;
        self.accept(TcpStream::from_std(ours)?, address);
        Ok(theirs)
    }

    /// Its port and its URL. Other local programs can reach that port, and must not borrow the server's credentials.
    pub(super) fn open_proxy(self: &Rc<Self>) -> io::Result<(u16, String)> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let (port, listener, egress) = (listener.local_addr()?.port(), TcpListener::from_std(listener)?, self.clone());
        let login = format!("sandbox:{}", random_hex(16));
        let expected: Rc<str> = base64::engine::general_purpose::STANDARD.encode(&login).into();
        self.proxy_port.set(Some(port));
        self.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                egress.start_connection(egress.clone().serve_proxy(stream, expected.clone()));
            }
        });
        Ok((port, format!("http://{login}@127.0.0.1:{port}")))
    }

    async fn serve_proxy(self: Rc<Self>, mut stream: TcpStream, expected: Rc<str>) -> io::Result<()> {
        let head = toolweir_net::read_head(&mut stream).await?;
        let is_login = |line: &&str| line.to_ascii_lowercase().starts_with("proxy-");
        let mut words = head.split_whitespace();
        let (is_tunnel, address) = (words.next() == Some("CONNECT"), words.next().unwrap_or_default());
        let url = url::Url::parse(&if is_tunnel { format!("https://{address}") } else { address.into() })
            .map_err(io::Error::other)?;
        let (host, port) =
            (url.host_str().unwrap_or_default().trim_matches(['[', ']']), url.port_or_known_default().unwrap_or(0));
        let status = match self.admit(host, port) {
            _ if !head.lines().filter(is_login).any(|line| line.ends_with(&*expected)) => {
                "407 Proxy Authentication Required\r\nProxy-Authenticate: Basic"
            }
            _ if !is_plain_name(host) && host.parse::<IpAddr>().is_err() => "400 Bad Request",
            Some(target) if is_tunnel => {
                stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                return self.relay(stream, Vec::new(), target).await;
            }
            Some(target) => {
                // The next request on this connection could be for another host.
                let mut lines = head.lines().filter(|line| {
                    !line.is_empty() && !is_login(line) && !line.to_ascii_lowercase().starts_with("connection:")
                });
                let first = lines.next().unwrap_or_default().replacen(address, &url[url::Position::BeforePath..], 1);
                let head: String = [first.as_str()]
                    .into_iter()
                    .chain(lines)
                    .chain(["Connection: close", ""])
                    .flat_map(|line| [line, "\r\n"])
                    .collect();
                return self.relay(stream, head.into_bytes(), target).await;
            }
            None => {
                self.refuse(host, port);
                "403 Forbidden"
            }
        };
        stream
            .write_all(format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n").as_bytes())
            .await?;
        stream.read_u8().await.map(drop)
    }
}
