//! Serves HTTP on this machine in such a way that no web page can use it.

use std::convert::Infallible;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{LocalBoxStream, Stream};
use http_body_util::{Either, Full, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::header::{AUTHORIZATION, CACHE_CONTROL, CONTENT_TYPE, HOST, HeaderMap, HeaderValue, ORIGIN};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use subtle::ConstantTimeEq;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::message::header;

pub type Body = Either<Full<Bytes>, StreamBody<LocalBoxStream<'static, io::Result<Frame<Bytes>>>>>;
pub type Response = hyper::Response<Body>;

/// The most connections that are served at once.
pub const CONNECTIONS: usize = 4096;
/// How long a client gets for each of its TLS handshake, a request's head and a request's body.
pub const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);
const HEAD_BYTES: usize = 256 << 10;

/// A listener that serves HTTP or HTTPS.
pub struct HttpServer {
    pub listener: TcpListener,
    pub tls: Option<Arc<rustls::ServerConfig>>,
    /// The names that a request's `Host` may have, beside those of loopback.
    pub hosts: Vec<String>,
}

impl HttpServer {
    /// Answers requests with `handler` until `stop` is ready. It then takes no new connection, and returns once the open
    /// requests have been answered.
    pub async fn serve(
        self,
        handler: impl AsyncFn(Request<Incoming>) -> Response + 'static,
        stop: impl Future<Output = ()>,
    ) {
        let hosts = self.hosts;
        let guarded =
            Rc::new(async move |request: Request<Incoming>| match detect_web_page(request.headers(), &hosts) {
                Some(problem) => text_response(StatusCode::FORBIDDEN, problem),
                None => handler(request).await,
            });
        let (stopping, room) = (watch::Sender::new(()), Arc::new(Semaphore::new(CONNECTIONS)));
        let accept = async {
            while let Ok(seat) = room.clone().acquire_owned().await {
                let Ok((stream, _)) = self.listener.accept().await else {
                    // The process has most likely run out of descriptors, and some will be closed soon.
                    sleep(Duration::from_millis(50)).await;
                    continue;
                };
                let _ = stream.set_nodelay(true);
                let (handler, tls, stopping) = (guarded.clone(), self.tls.clone(), stopping.subscribe());
                tokio::task::spawn_local(async move {
                    match tls {
                        None => serve_connection(stream, handler, stopping).await,
                        Some(tls) => {
                            if let Ok(Ok(stream)) =
                                timeout(CLIENT_TIMEOUT, Box::pin(TlsAcceptor::from(tls).accept(stream))).await
                            {
                                Box::pin(serve_connection(stream, handler, stopping)).await;
                            }
                        }
                    }
                    drop(seat);
                });
            }
        };
        tokio::select! { () = accept => {}, () = stop => {} }
        drop(self.listener);
        stopping.send_replace(());
        let _ = timeout(CLIENT_TIMEOUT, stopping.closed()).await;
    }
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    handler: Rc<impl AsyncFn(Request<Incoming>) -> Response>,
    mut stopping: watch::Receiver<()>,
) {
    let service = service_fn(|request| async { Ok::<_, Infallible>(handler(request).await) });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(CLIENT_TIMEOUT)
        .max_buf_size(HEAD_BYTES)
        .auto_date_header(false);
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        _ = stopping.changed() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}

/// Returns why a request looks like that of a web page, if it does.
///
/// A page whose own name has been pointed at this machine (DNS rebinding) shows in `Host`. Any other page shows in
/// `Origin`, also one on another local port.
pub fn detect_web_page(headers: &HeaderMap, hosts: &[String]) -> Option<&'static str> {
    let authority = header(headers, HOST).filter(|_| headers.get_all(HOST).iter().count() == 1).unwrap_or_default();
    let name =
        authority.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(authority, |(name, _)| name);
    if !["localhost", "127.0.0.1", "[::1]"]
        .into_iter()
        .chain(hosts.iter().map(String::as_str))
        .any(|known| known.eq_ignore_ascii_case(name))
    {
        return Some(
            "Toolweir does not answer to the name in this request's Host header. Use localhost, or start `toolweir serve` with `--host NAME`.",
        );
    }
    let is_own = |origin: &HeaderValue| {
        let rest =
            origin.to_str().ok().and_then(|origin| origin.strip_prefix("http://").or(origin.strip_prefix("https://")));
        rest.is_some_and(|rest| rest.eq_ignore_ascii_case(authority))
    };
    (!headers.get_all(ORIGIN).iter().all(is_own)).then_some(
        "Toolweir refuses requests from web pages of other origins, which this request's Origin header names.",
    )
}

/// Whether the request has `Authorization: Bearer TOKEN`. It compares in constant time.
pub fn has_bearer_token(headers: &HeaderMap, token: &str) -> bool {
    let (scheme, sent) = header(headers, AUTHORIZATION).and_then(|value| value.split_once(' ')).unwrap_or_default();
    scheme.eq_ignore_ascii_case("bearer")
        && !token.is_empty()
        && bool::from(sent.trim().as_bytes().ct_eq(token.as_bytes()))
}

/// A response whose body is all there.
pub fn whole_response(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Either::Left(Full::new(body.into())));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// A response of plain text.
pub fn text_response(status: StatusCode, text: &str) -> Response {
    whole_response(status, "text/plain; charset=utf-8", text.to_owned())
}

/// A response whose body is sent piece by piece. An error in `pieces` cuts the connection.
pub fn streamed_response(
    content_type: &'static str,
    pieces: impl Stream<Item = io::Result<Bytes>> + 'static,
) -> Response {
    let mut response =
        Response::new(Either::Right(StreamBody::new(pieces.map(|piece| piece.map(Frame::data)).boxed_local())));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// A response of server-sent events, which no cache or proxy should hold back.
pub fn event_stream_response(pieces: impl Stream<Item = io::Result<Bytes>> + 'static) -> Response {
    let mut response = streamed_response("text/event-stream", pieces);
    let headers = response.headers_mut();
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}
