//! Web sites on loopback that record what they are sent.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConnection, StreamOwned};

use crate::Lab;

/// A request or a response.
#[derive(Debug, Clone)]
pub struct HttpMessage {
    pub head: String,
    pub body: String,
}

impl HttpMessage {
    /// Reads a message whose body, if it has one, has a `Content-Length`.
    pub fn read(stream: &mut impl Read) -> io::Result<Self> {
        let (mut head, mut byte) = (Vec::new(), [0]);
        while !head.ends_with(b"\r\n\r\n") {
            stream.read_exact(&mut byte)?;
            head.push(byte[0]);
        }
        let mut request = Self { head: String::from_utf8_lossy(&head).into(), body: String::new() };
        let length = request.header("content-length").and_then(|length| length.parse().ok()).unwrap_or(0);
        stream.take(length).read_to_string(&mut request.body)?;
        Ok(request)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head
            .lines()
            .filter_map(|line| line.split_once(':'))
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.trim())
    }

    pub fn target(&self) -> &str {
        self.head.split(' ').nth(1).unwrap_or_default()
    }
}

type Handler = Arc<dyn Fn(&HttpMessage) -> String + Send + Sync>;

pub struct MockSite {
    pub port: u16,
    handler: Handler,
    requests: Arc<Mutex<Vec<HttpMessage>>>,
}

impl MockSite {
    /// `handler` gives a body, or a whole response if that starts with `HTTP/`.
    pub fn new(handler: impl Fn(&HttpMessage) -> String + Send + Sync + 'static) -> Self {
        Self::serve(Arc::new(handler), |stream, answer| answer(&mut &stream))
    }

    /// A proxy that answers for `hosts` itself, over TLS. The lab's later commands use it, and trust its authority.
    pub fn as_internet(
        lab: &mut Lab,
        hosts: &[&str],
        handler: impl Fn(&HttpMessage) -> String + Send + Sync + 'static,
    ) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "Test authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let (authority, key) =
            (CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap(), KeyPair::generate().unwrap());
        let leaf = CertificateParams::new(hosts.iter().map(|host| (*host).into()).collect::<Vec<_>>())
            .unwrap()
            .signed_by(&key, &authority)
            .unwrap();
        let config =
            toolweir_net::tls::serving(vec![leaf.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())
                .unwrap();
        let site = Self::serve(Arc::new(handler), move |mut stream, answer| {
            let is_plain = HttpMessage::read(&mut stream)?.target().ends_with(":80");
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            if is_plain {
                answer(&mut stream)
            } else {
                answer(&mut StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream))
            }
        });
        let (roots, proxy) =
            (lab.write("roots.pem", authority.pem()).display().to_string(), format!("http://127.0.0.1:{}", site.port));
        lab.env.retain(|(name, _)| !name.to_uppercase().contains("PROXY"));
        lab.env.extend(
            [
                ("SSL_CERT_FILE", &roots),
                ("NODE_EXTRA_CA_CERTS", &roots),
                ("HTTPS_PROXY", &proxy),
                ("HTTP_PROXY", &proxy),
            ]
            .map(|(name, value)| (name.into(), value.clone())),
        );
        site
    }

    fn serve(
        handler: Handler,
        open: impl Fn(TcpStream, &dyn Fn(&mut dyn Stream) -> io::Result<()>) -> io::Result<()> + Clone + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site =
            Self { port: listener.local_addr().unwrap().port(), handler: handler.clone(), requests: Arc::default() };
        let requests = site.requests.clone();
        let answer = move |mut stream: &mut dyn Stream| loop {
            let request = HttpMessage::read(&mut stream)?;
            requests.lock().unwrap().push(request.clone());
            let body = handler(&request);
            let kind = if body.starts_with('<') { "text/html" } else { "application/json" };
            let response = if body.starts_with("HTTP/") {
                body
            } else {
                format!("HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
            };
            stream.write_all(response.as_bytes()).and_then(|()| stream.flush())?;
        };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (open, answer) = (open.clone(), answer.clone());
                std::thread::spawn(move || open(stream, &answer));
            }
        });
        site
    }

    /// What it would answer, for another site that stands in front of it.
    pub fn answer(&self, request: &HttpMessage) -> String {
        (self.handler)(request)
    }

    pub fn requests(&self) -> Vec<HttpMessage> {
        self.requests.lock().unwrap().clone()
    }
}

trait Stream: Read + Write {}

impl<T: Read + Write> Stream for T {}
