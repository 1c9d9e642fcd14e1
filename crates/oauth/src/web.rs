//! Requests to addresses that a server has named.

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hyper::{HeaderMap, Method, Response};
use serde_json::Value;
use toolweir_net::{HttpClient, read_body, resolve};
use toolweir_policy::decide::network::is_public;
use url::{Host, Url};

const PATIENCE: Duration = Duration::from_secs(30);
const ANSWER_BYTES: usize = 1 << 20;

pub struct Web {
    client: HttpClient,
    is_on_loopback: bool,
}

impl Web {
    /// They may lead to the public internet, and to where `server` itself is.
    pub async fn around(server: &Url) -> Self {
        let host = server.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_on_loopback = is_loopback(server);
        let own: Vec<IpAddr> = resolve(host, 0).await.unwrap_or_default().iter().map(|address| address.ip()).collect();
        // A hostile name can resolve to anything, so this machine and its link count only when the config says so itself.
        let is_near = |address: IpAddr| match address.to_canonical() {
            IpAddr::V4(address) => address.is_private(),
            IpAddr::V6(address) => address.is_unique_local(),
        };
        let admits = move |address: IpAddr| {
            is_public(address)
                || (is_on_loopback && address.is_loopback())
                || (is_near(address) && own.contains(&address))
        };
        Self { client: HttpClient::new(admits), is_on_loopback }
    }

    pub fn checked(&self, address: &str) -> Result<Url> {
        let url =
            Url::parse(address).with_context(|| format!("the server named `{address}`, which is not an address"))?;
        let is_inner = is_loopback(&url) || matches!(url.host(), Some(Host::Ipv4(address)) if address.is_link_local());
        let is_safe = if is_inner {
            self.is_on_loopback && is_loopback(&url) && ["http", "https"].contains(&url.scheme())
        } else {
            url.scheme() == "https"
        };
        ensure!(is_safe, "the server named {url}, and signing in uses only public https addresses");
        Ok(url)
    }

    pub async fn send(
        &self,
        method: Method,
        address: &str,
        mut headers: HeaderMap,
        body: Vec<u8>,
    ) -> io::Result<Response<Vec<u8>>> {
        let url = self.checked(address).map_err(io::Error::other)?;
        // A code works once, so it must not be lost on a kept connection that the issuer is just closing.
        headers.insert("connection", hyper::header::HeaderValue::from_static("close"));
        let exchange = async {
            let (head, body) = self.client.send(method, &url, headers, body.into()).await?.into_parts();
            Ok(Response::from_parts(head, read_body(body, ANSWER_BYTES).await?))
        };
        tokio::time::timeout(PATIENCE, exchange).await?
    }

    /// For the `oauth2` crate.
    pub async fn call(&self, request: oauth2::HttpRequest) -> io::Result<oauth2::HttpResponse> {
        let (head, body) = request.into_parts();
        self.send(head.method, &head.uri.to_string(), head.headers, body).await
    }

    /// The first of `addresses` that has a JSON object.
    pub async fn first_document(&self, addresses: &[String]) -> Result<Option<Value>> {
        for address in addresses {
            let answer = self
                .send(Method::GET, address, HeaderMap::new(), Vec::new())
                .await
                .with_context(|| format!("cannot fetch {address}"))?;
            if let Ok(document @ Value::Object(_)) = serde_json::from_slice(answer.body())
                && answer.status().is_success()
            {
                return Ok(Some(document));
            }
        }
        Ok(None)
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}
