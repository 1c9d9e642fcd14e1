//! Opens TCP connections, directly or through the proxy that the user's environment names.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use toolweir_policy::decide::network::is_public;

const CONNECT: Duration = Duration::from_secs(10);
const HEAD_BYTES: usize = 16 << 10;

pub struct Dialer(Matcher);

impl Dialer {
    pub fn from_env() -> Self {
        Self(Matcher::from_env())
    }

    /// Whether a proxy takes this host, and so looks its name up.
    pub fn is_proxied(&self, host: &str, port: u16) -> bool {
        self.proxy(host, port).is_some()
    }

    fn proxy(&self, host: &str, port: u16) -> Option<Intercept> {
        let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| !is_public(address));
        let scheme = if port == 80 { "http" } else { "https" };
        self.0.intercept(&format!("{scheme}://{}/", authority(host, port)).parse().ok()?).filter(|_| !is_local)
    }

    /// `admit` sees every address that the name has. Only one that it lets through is dialled, so no second lookup can differ.
    pub async fn dial(
        &self,
        host: &str,
        port: u16,
        mut admit: impl FnMut(SocketAddr) -> bool,
    ) -> io::Result<TcpStream> {
        if let Some(proxy) = self.proxy(host, port) {
            return tunnel(&proxy, &authority(host, port)).await;
        }
        let mut addresses = resolve(host, port).await?;
        addresses.retain(|address| admit(*address));
        connect(&addresses).await
    }
}

pub async fn resolve(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    Ok(tokio::net::lookup_host((host, port)).await?.collect())
}

async fn connect(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut failure = io::Error::new(io::ErrorKind::PermissionDenied, "its address is not a public one");
    for address in addresses {
        match timeout(CONNECT, TcpStream::connect(address)).await.unwrap_or_else(|late| Err(late.into())) {
            Ok(stream) => return stream.set_nodelay(true).map(|()| stream),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

async fn tunnel(proxy: &Intercept, target: &str) -> io::Result<TcpStream> {
    let uri = proxy.uri();
    let host = uri
        .host()
        .filter(|_| uri.scheme_str() == Some("http"))
        .ok_or_else(|| io::Error::other("only http:// proxies are supported"))?;
    let mut stream = connect(&resolve(host.trim_matches(['[', ']']), uri.port_u16().unwrap_or(80)).await?).await?;
    let credentials = proxy
        .basic_auth()
        .and_then(|value| value.to_str().ok())
        .map_or(String::new(), |value| format!("Proxy-Authorization: {value}\r\n"));
    stream.write_all(format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{credentials}\r\n").as_bytes()).await?;
    match read_head(&mut stream).await?.split(' ').nth(1) {
        Some("200") => Ok(stream),
        status => Err(io::Error::other(format!(
            "the proxy answered {}",
            status.and_then(|status| status.parse().ok()).unwrap_or(0_u16)
        ))),
    }
}

/// An HTTP head, and not one byte of what follows it.
pub async fn read_head(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<String> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if head.len() == HEAD_BYTES {
            return Err(io::ErrorKind::InvalidData.into());
        }
        head.push(timeout(CONNECT, stream.read_u8()).await??);
    }
    String::from_utf8(head).map_err(io::Error::other)
}

fn authority(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}
