//! Sends HTTP requests over hyper's pool of connections, which are opened by our own dialer.

use std::error::Error as _;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{HeaderMap, HeaderValue, USER_AGENT};
use hyper::{Method, Request, Response, Uri};
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::client::legacy::{self, Client};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use url::{Position, Url};

use crate::dial::Dialer;
use crate::tls;

const IDLE_CONNECTIONS: usize = 64;

/// It follows no redirect, so nothing goes anywhere but where the caller says.
pub struct HttpClient(Client<Connector, Full<Bytes>>);

impl HttpClient {
    /// `admits` is asked about each address before it is dialled.
    pub fn new(admits: impl Fn(IpAddr) -> bool + Send + Sync + 'static) -> Self {
        let connector = Connector { dialer: Arc::new(Dialer::from_env()), admits: Arc::new(admits) };
        let mut pool = Client::builder(TokioExecutor::new());
        pool.pool_timer(TokioTimer::new()).pool_max_idle_per_host(IDLE_CONNECTIONS);
        Self(pool.build(connector))
    }

    /// A request is sent at most once: the pool takes it to another connection only if a kept one turns out to be closed
    /// before any of it was written. An error of the kind `NotConnected` means that it was not sent at all.
    pub async fn send(
        &self,
        method: Method,
        url: &Url,
        headers: HeaderMap,
        body: Bytes,
    ) -> io::Result<Response<Incoming>> {
        // Without the user, the password and the fragment, none of which is sent.
        let uri = [url.scheme(), "://", &url[Position::BeforeHost..Position::AfterQuery]].concat();
        let mut request = Request::new(Full::new(body));
        *request.uri_mut() = Uri::try_from(uri).map_err(io::Error::other)?;
        (*request.method_mut(), *request.headers_mut()) = (method, headers);
        let own_name = HeaderValue::from_static(concat!("toolweir/", env!("CARGO_PKG_VERSION")));
        request.headers_mut().entry(USER_AGENT).or_insert(own_name);
        self.0.request(request).await.map_err(into_io_error)
    }
}

/// The pool's own text names only the step that failed, so the cause's text is used.
fn into_io_error(error: legacy::Error) -> io::Error {
    let kind = if error.is_connect() { io::ErrorKind::NotConnected } else { io::ErrorKind::Other };
    io::Error::new(kind, error.source().map_or_else(|| error.to_string(), ToString::to_string))
}

/// Opens the pool's connections. It is the only way in which the pool reaches the network.
#[derive(Clone)]
struct Connector {
    dialer: Arc<Dialer>,
    admits: Arc<dyn Fn(IpAddr) -> bool + Send + Sync>,
}

impl Connector {
    async fn connect(self, origin: Uri) -> io::Result<TokioIo<Box<dyn Transport>>> {
        let is_tls = match origin.scheme_str() {
            Some("https") => true,
            Some("http") => false,
            _ => return Err(io::Error::other("only http and https addresses can be used")),
        };
        let host = origin.host().unwrap_or_default().trim_matches(['[', ']']);
        let port = origin.port_u16().unwrap_or(if is_tls { 443 } else { 80 });
        let stream = self.dialer.dial(host, port, |address| (self.admits)(address.ip())).await?;
        Ok(TokioIo::new(if is_tls { Box::new(tls::connect(host, stream).await?) } else { Box::new(stream) }))
    }
}

impl tower_service::Service<Uri> for Connector {
    type Response = TokioIo<Box<dyn Transport>>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, origin: Uri) -> Self::Future {
        Box::pin(self.clone().connect(origin))
    }
}

/// A connection with or without TLS.
trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

impl Connection for Box<dyn Transport> {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}
