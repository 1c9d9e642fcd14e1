//! An HTTP proxy on loopback, for a sandbox whose direct connections cannot be received.

use std::cell::{Cell, RefCell};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use base64::Engine;
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderMap, HeaderValue, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use subtle::ConstantTimeEq;
use tokio::net::TcpStream;
use toolweir_policy::decide::network::ConnectionPermit;
use toolweir_policy::hosts::is_plain_name;
use toolweir_store::random_hex;
use url::Url;

use crate::egress::Egress;
use crate::http::{Reply, own_reply};
use crate::listeners::register_listener;

/// How long a client gets to send a request's head.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);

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
        let encoded: Rc<str> = base64::engine::general_purpose::STANDARD.encode(&login).into();
        self.proxy_port.set(Some(port));
        self.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                egress.spawn_connection(egress.clone().serve_proxy(stream, encoded.clone()));
            }
        });
        Ok(ProxyAddress { port, url: format!("http://{login}@127.0.0.1:{port}") })
    }

    /// Whether `address` is that of the proxy, which the sandbox may always connect to.
    pub fn is_proxy(&self, address: SocketAddr) -> bool {
        self.proxy_port.get() == Some(address.port()) && address.ip().is_loopback()
    }

    /// `login` is the user and password in Base64.
    async fn serve_proxy(self: Rc<Self>, stream: TcpStream, login: Rc<str>) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let tunnel = Cell::new(None);
        let service = service_fn(|request| self.answer_proxy_request(request, &login, &tunnel));
        let mut server = http1::Builder::new();
        server.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
        server.half_close(true).preserve_header_case(true).auto_date_header(false);
        let connection = server.serve_connection(TokioIo::new(stream), service).without_shutdown();
        let http1::Parts { io, read_buf, .. } = connection.await.map_err(io::Error::other)?;
        match tunnel.take() {
            Some(permit) => self.clone().relay(io.into_inner(), read_buf.into(), permit).await,
            None => Ok(()),
        }
    }

    /// Forwards a plain HTTP request. For an admitted `CONNECT`, it leaves the permit in `tunnel` instead.
    async fn answer_proxy_request(
        &self,
        mut request: Request<Incoming>,
        login: &str,
        tunnel: &Cell<Option<ConnectionPermit>>,
    ) -> io::Result<Reply> {
        if !has_login(request.headers(), login) {
            let mut reply = own_reply(StatusCode::PROXY_AUTHENTICATION_REQUIRED, String::new());
            reply.headers_mut().insert(PROXY_AUTHENTICATE, HeaderValue::from_static("Basic"));
            return Ok(reply);
        }
        let Some((host, port)) = destination_of(&request) else {
            return Ok(own_reply(StatusCode::BAD_REQUEST, String::new()));
        };
        let Some(permit) = self.admit_or_ask(&host, port).await else {
            return Ok(own_reply(StatusCode::FORBIDDEN, String::new()));
        };
        if request.method() == Method::CONNECT {
            tunnel.set(Some(permit));
            return Ok(own_reply(StatusCode::OK, String::new()));
        }
        address_to_origin(&mut request)?;
        // The next request on this connection could be for another host, so each gets a connection of its own.
        self.forward_request(request, &permit, false, &RefCell::default()).await
    }
}

fn has_login(headers: &HeaderMap, login: &str) -> bool {
    let sent = toolweir_net::header(headers, PROXY_AUTHORIZATION).and_then(|value| value.split_once(' '));
    sent.is_some_and(|(_, sent)| sent.trim().as_bytes().ct_eq(login.as_bytes()).into())
}

/// The host and port that a request asks the proxy for. The URL parser gives each address its usual spelling.
fn destination_of(request: &Request<Incoming>) -> Option<(String, u16)> {
    let scheme = if request.method() == Method::CONNECT { "https://" } else { "" };
    let url = Url::parse(&format!("{scheme}{}", request.uri())).ok()?;
    let host = url.host_str()?.trim_matches(['[', ']']);
    let is_host = is_plain_name(host) || host.parse::<IpAddr>().is_ok();
    is_host.then_some((host.to_owned(), url.port_or_known_default()?))
}

/// Turns a request to a proxy into the request that the host itself expects.
fn address_to_origin(request: &mut Request<Incoming>) -> io::Result<()> {
    let path = request.uri().path_and_query().map_or_else(|| "/".into(), ToString::to_string);
    *request.uri_mut() = path.parse().map_err(io::Error::other)?;
    let headers = request.headers_mut();
    let for_proxy: Vec<_> = headers.keys().filter(|name| name.as_str().starts_with("proxy-")).cloned().collect();
    for name in for_proxy {
        headers.remove(name);
    }
    headers.insert(CONNECTION, HeaderValue::from_static("close"));
    Ok(())
}
