//! Reads each HTTP request to a host: checks its `Host`, puts the real credential in, and takes it out of the reply.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use http_body_util::{BodyExt, Channel, Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1::{self as client, SendRequest};
use hyper::header::{self, HeaderValue};
use hyper::http::uri::Authority;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use toolweir_policy::decide::network::{ConnectionPermit, is_public};

use crate::credentials::{self, Scrubber};
use crate::egress::Egress;
use crate::policy::{EgressEvent, RequestRefusal};
use crate::relay::LocalConnection;

pub(crate) type Reply = Response<Either<Channel<Bytes, hyper::Error>, Full<Bytes>>>;

impl Egress {
    /// Forwards each request that arrives on `stream`. `is_tls` says whether the host is to be reached over TLS.
    pub(crate) async fn serve_http(
        self: Rc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
        permit: ConnectionPermit,
        is_tls: bool,
    ) -> io::Result<()> {
        let upstream = RefCell::new(None);
        let service = hyper::service::service_fn(|request| self.forward_request(request, &permit, is_tls, &upstream));
        hyper::server::conn::http1::Builder::new()
            .serve_connection(TokioIo::new(stream), service)
            .await
            .map_err(io::Error::other)
    }

    /// Sends one request to the permit's host, over the connection in `upstream` if that is still open.
    pub(crate) async fn forward_request(
        &self,
        mut request: Request<Incoming>,
        permit: &ConnectionPermit,
        is_tls: bool,
        upstream: &RefCell<Option<SendRequest<Incoming>>>,
    ) -> io::Result<Reply> {
        let mut scrubber = match self.prepare_request(&mut request, permit, is_tls) {
            Ok(scrubber) => scrubber,
            Err(why) => {
                self.report_refusal(EgressEvent::RequestRefused { host: permit.host().into(), why });
                return Ok(own_reply(StatusCode::FORBIDDEN, format!("Toolweir refused this request: {why}.\n")));
            }
        };
        let mut sender = upstream.take();
        if let Some(known) = &mut sender
            && known.ready().await.is_err()
        {
            sender = None;
        }
        let mut sender = if let Some(sender) = sender { sender } else { self.connect(permit, is_tls).await? };
        let (mut head, mut body) = sender.send_request(request).await.map_err(io::Error::other)?.into_parts();
        upstream.replace(Some(sender));
        if !scrubber.is_empty()
            && head.headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity")
        {
            return Err(io::Error::other("a compressed reply could hide the credential"));
        }
        for value in head.headers.values_mut() {
            *value = HeaderValue::from_bytes(&scrubber.scrub(value.as_bytes())).map_err(io::Error::other)?;
        }
        if !scrubber.is_empty() {
            // The status line's own wording, which hyper keeps here, could echo the credential too.
            head.extensions.clear();
        }
        let (mut onward, scrubbed) = Channel::new(4);
        self.spawn(async move {
            while let Some(frame) = body.frame().await {
                match frame.map(|frame| frame.into_data()) {
                    Ok(Ok(data)) if onward.send_data(scrubber.scrub_chunk(&data).into()).await.is_err() => return,
                    Ok(_) => {}
                    Err(error) => return onward.abort(error),
                }
            }
            let _ = onward.send_data(scrubber.finish().into()).await;
        });
        Ok(Response::from_parts(head, Either::Left(scrubbed)))
    }

    /// Checks a request and puts its credential in. Returns what takes the credential out of the reply again.
    fn prepare_request(
        &self,
        request: &mut Request<Incoming>,
        permit: &ConnectionPermit,
        is_tls: bool,
    ) -> Result<Scrubber, RequestRefusal> {
        if self.must_read(permit) && !names_only(request, permit.host()) {
            return Err(RequestRefusal::OtherHost);
        }
        let credentials: Vec<_> = self.credentials_for(permit).collect();
        if credentials.is_empty() {
            return Ok(Scrubber::default());
        }
        let is_inner_address = permit.host().parse().is_ok_and(|address| !is_public(address));
        if !is_tls && !is_inner_address {
            return Err(RequestRefusal::Unencrypted);
        }
        let query = request.uri().query().unwrap_or_default().to_owned();
        let is_harmless = request.method().is_safe();
        let headers = request.headers_mut();
        // An upgrade or a range would let bytes pass unread or in pieces, and a cookie could be someone else's login.
        for name in [header::UPGRADE, header::RANGE, header::COOKIE] {
            headers.remove(name);
        }
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        credentials::insert_tokens(&credentials, headers, &query, is_harmless)
    }

    async fn connect(&self, permit: &ConnectionPermit, is_tls: bool) -> io::Result<SendRequest<Incoming>> {
        let (stream, local) = self.dial(permit).await?;
        let name = if permit.host() == "127.0.0.1" { "localhost" } else { permit.host() };
        if is_tls {
            self.handshake(toolweir_net::tls::connect(name, stream).await?, local).await
        } else {
            self.handshake(stream, local).await
        }
    }

    async fn handshake(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
        local: Option<LocalConnection>,
    ) -> io::Result<SendRequest<Incoming>> {
        let (sender, connection) = client::Builder::new()
            .preserve_header_case(true)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(io::Error::other)?;
        self.spawn(async move {
            // A failure reaches the request through `sender`.
            let _ = connection.await;
            drop(local);
        });
        Ok(sender)
    }
}

/// A reply that Toolweir gives in the place of the host.
pub(crate) fn own_reply(status: StatusCode, text: String) -> Reply {
    let mut reply = Response::new(Either::Right(Full::from(text)));
    *reply.status_mut() = status;
    reply
}

/// Whether the request has one `Host`, which is `host`, and names no host in its first line.
fn names_only(request: &Request<Incoming>, host: &str) -> bool {
    let mut headers = request.headers().get_all(header::HOST).iter();
    let (Some(only), None, None) = (headers.next(), headers.next(), request.uri().host()) else { return false };
    Authority::try_from(only.as_bytes()).is_ok_and(|named| {
        named.host().trim_matches(['[', ']']).eq_ignore_ascii_case(host)
            || (named.host() == "localhost" && ["127.0.0.1", "::1"].contains(&host))
    })
}
