//! Opens TCP connections, directly or through the proxy that the user's environment names.

use std::io::{self, Cursor};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use http_body_util::Empty;
use hyper::Request;
use hyper::body::Bytes;
use hyper::client::conn::http1;
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, Chain, Join};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::time::timeout;
use toolweir_policy::decide::network::is_public;

/// How long one address gets to accept a connection, and a proxy to open a tunnel.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A TCP connection of which some bytes may have been read already. It yields those first.
pub type RewoundStream = Join<Chain<Cursor<Bytes>, OwnedReadHalf>, OwnedWriteHalf>;

/// Puts `already_read` back in front of what `stream` has yet to deliver.
pub fn rewind(stream: TcpStream, already_read: Bytes) -> RewoundStream {
    let (reader, writer) = stream.into_split();
    tokio::io::join(Cursor::new(already_read).chain(reader), writer)
}

/// Connects to hosts as `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` say.
pub struct Dialer(Matcher);

impl Dialer {
    pub fn from_env() -> Self {
        Self(Matcher::from_env())
    }

    /// Whether a connection to this host goes through a proxy, which then looks the name up.
    pub fn is_proxied(&self, host: &str, port: u16) -> bool {
        self.proxy_for(host, port).is_some()
    }

    /// Connects to the first address of `host` that `admit` lets through and that answers. The name is looked up once,
    /// so a second lookup cannot give an address that was not checked. Behind a proxy, no address is seen.
    ///
    /// An error of the kind `PermissionDenied` means that no address was admitted.
    pub async fn dial(
        &self,
        host: &str,
        port: u16,
        mut admit: impl FnMut(SocketAddr) -> bool,
    ) -> io::Result<RewoundStream> {
        if let Some(proxy) = self.proxy_for(host, port) {
            return Box::pin(open_tunnel(&proxy, &authority(host, port))).await;
        }
        let mut addresses = resolve(host, port).await?;
        addresses.retain(|address| admit(*address));
        Ok(rewind(connect(&addresses).await?, Bytes::new()))
    }

    /// This machine and private addresses are always reached directly.
    fn proxy_for(&self, host: &str, port: u16) -> Option<Intercept> {
        let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| !is_public(address));
        let scheme = if port == 80 { "http" } else { "https" };
        self.0.intercept(&format!("{scheme}://{}/", authority(host, port)).parse().ok()?).filter(|_| !is_local)
    }
}

/// Looks a name up with the system's resolver, on another thread.
pub async fn resolve(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    Ok(tokio::net::lookup_host((host, port)).await?.collect())
}

async fn connect(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut failure = io::Error::new(io::ErrorKind::PermissionDenied, "its address is not a public one");
    for address in addresses {
        match timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await.unwrap_or_else(|late| Err(late.into())) {
            Ok(stream) => return stream.set_nodelay(true).map(|()| stream),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

/// Asks the proxy, with `CONNECT`, for a connection to `target`.
async fn open_tunnel(proxy: &Intercept, target: &str) -> io::Result<RewoundStream> {
    let uri = proxy.uri();
    let host = uri.host().filter(|_| uri.scheme_str() == Some("http")).ok_or_else(|| {
        io::Error::other("the proxy in HTTPS_PROXY or HTTP_PROXY must have an address that starts with http://")
    })?;
    let stream = connect(&resolve(host.trim_matches(['[', ']']), uri.port_u16().unwrap_or(80)).await?).await?;

    let mut request = Request::connect(target).header(HOST, target);
    if let Some(login) = proxy.basic_auth() {
        request = request.header(PROXY_AUTHORIZATION, login);
    }
    let request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
    let handshake = http1::Builder::new().title_case_headers(true).handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
    let accepted = async {
        match sender.send_request(request).await.map_err(io::Error::other)?.status() {
            status if status.is_success() => Ok(()),
            status => Err(io::Error::other(format!("your proxy refused the connection with the status {status}"))),
        }
    };
    let released = async { connection.without_shutdown().await.map_err(io::Error::other) };
    let ((), tunnel) = timeout(CONNECT_TIMEOUT, async { tokio::try_join!(biased; accepted, released) }).await??;
    // A host that speaks first, as MySQL and SSH do, may have been read along with the proxy's answer.
    Ok(rewind(tunnel.io.into_inner(), tunnel.read_buf))
}

fn authority(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}
