//! An HTTP proxy on loopback, for a sandbox whose direct connections cannot be received.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::rc::Rc;

use base64::Engine;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use toolweir_policy::hosts::is_plain_name;
use toolweir_store::random_hex;

use crate::egress::Egress;
use crate::listeners::register_listener;

/// Where a sandbox finds its proxy.
pub struct ProxyAddress {
    /// Its port on 127.0.0.1.
    pub port: u16,
    /// The value for `HTTPS_PROXY` and its relatives. It holds the proxy's password.
    pub url: String,
}

impl Egress {
    /// Starts the proxy. It demands a password, because other local programs can reach its port and must not borrow the
    /// sandbox's credentials.
    pub fn open_proxy(self: &Rc<Self>) -> io::Result<ProxyAddress> {
        let listener = register_listener(std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?)?;
        let (port, egress) = (listener.local_addr()?.port(), self.clone());
        let login = format!("sandbox:{}", random_hex(16));
        let expected: Rc<str> = base64::engine::general_purpose::STANDARD.encode(&login).into();
        self.proxy_port.set(Some(port));
        self.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                egress.spawn_connection(egress.clone().serve_proxy(stream, expected.clone()));
            }
        });
        Ok(ProxyAddress { port, url: format!("http://{login}@127.0.0.1:{port}") })
    }

    /// Whether `address` is that of the proxy, which the sandbox may always connect to.
    pub fn is_proxy(&self, address: SocketAddr) -> bool {
        self.proxy_port.get() == Some(address.port()) && address.ip().is_loopback()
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
        let status = match self.admit_host(host, port).await {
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
                self.report_refused_host(host, port);
                "403 Forbidden"
            }
        };
        stream
            .write_all(format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n").as_bytes())
            .await?;
        stream.read_u8().await.map(drop)
    }
}
