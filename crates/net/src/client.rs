//! HTTP requests over connections that are kept for the next one.

use std::cell::RefCell;
use std::io;
use std::net::IpAddr;

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::{HOST, HeaderMap, HeaderValue, USER_AGENT};
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use url::{Position, Url};

use crate::dial::Dialer;
use crate::tls;

type Sender = SendRequest<Full<Bytes>>;

const IDLE_CONNECTIONS: usize = 64;

/// It follows no redirect, so nothing goes anywhere but where the caller says.
pub struct HttpClient {
    dialer: Dialer,
    admits: Box<dyn Fn(IpAddr) -> bool>,
    /// Each with its origin.
    connections: RefCell<Vec<(String, Sender)>>,
}

impl HttpClient {
    pub fn new(admits: impl Fn(IpAddr) -> bool + 'static) -> Self {
        Self { dialer: Dialer::from_env(), admits: Box::new(admits), connections: RefCell::default() }
    }

    /// A request is sent at most once. An error of the kind `NotConnected` means that it was not sent at all.
    pub async fn send(
        &self,
        method: Method,
        url: &Url,
        headers: HeaderMap,
        body: Bytes,
    ) -> io::Result<Response<Incoming>> {
        let mut request = Request::new(Full::new(body));
        (*request.method_mut(), *request.headers_mut()) = (method, headers);
        *request.uri_mut() = url[Position::BeforePath..Position::AfterQuery].parse().map_err(io::Error::other)?;
        let host = HeaderValue::from_str(&url[Position::BeforeHost..Position::AfterPort]).map_err(io::Error::other)?;
        request.headers_mut().entry(HOST).or_insert(host);
        request
            .headers_mut()
            .entry(USER_AGENT)
            .or_insert(HeaderValue::from_static(concat!("toolweir/", env!("CARGO_PKG_VERSION"))));
        let origin = &url[..Position::BeforePath];
        loop {
            let kept = self.take_idle(origin);
            let is_fresh = kept.is_none();
            let (origin, mut sender) = match kept {
                Some(connection) => connection,
                None => {
                    let connected = Box::pin(self.connect(url)).await;
                    (origin.into(), connected.map_err(|error| io::Error::new(io::ErrorKind::NotConnected, error))?)
                }
            };
            match sender.try_send_request(request).await {
                Ok(response) => {
                    self.keep(origin, sender);
                    return Ok(response);
                }
                Err(mut error) => {
                    request = error
                        .take_message()
                        .filter(|_| !is_fresh)
                        .ok_or_else(|| io::Error::other(error.into_error()))?
                }
            }
        }
    }

    fn take_idle(&self, origin: &str) -> Option<(String, Sender)> {
        let mut connections = self.connections.borrow_mut();
        let position = connections.iter().rposition(|(known, sender)| sender.is_ready() && known == origin)?;
        Some(connections.remove(position))
    }

    fn keep(&self, origin: String, sender: Sender) {
        let mut connections = self.connections.borrow_mut();
        connections.retain(|(_, sender)| !sender.is_closed());
        if connections.len() >= IDLE_CONNECTIONS {
            connections.remove(0);
        }
        connections.push((origin, sender));
    }

    async fn connect(&self, url: &Url) -> io::Result<Sender> {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let port = url.port_or_known_default().unwrap_or_default();
        let stream = self.dialer.dial(host, port, |address| (self.admits)(address.ip())).await?;
        match url.scheme() {
            "https" => drive(tls::connect(host, stream).await?).await,
            "http" => drive(stream).await,
            _ => Err(io::Error::other("only http and https addresses can be used")),
        }
    }
}

async fn drive(stream: impl AsyncRead + AsyncWrite + Unpin + 'static) -> io::Result<Sender> {
    let (sender, connection) = handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    tokio::task::spawn_local(connection);
    Ok(sender)
}
