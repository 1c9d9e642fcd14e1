//! Sends the requests of a sign-in. A server has named their addresses, so each is checked.

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use hyper::{HeaderMap, Method, Response, StatusCode};
use serde_json::Value;
use toolweir_net::{HttpClient, read_body, resolve};
use toolweir_policy::decide::network::is_public;
use url::{Host, Url};

use crate::error::{IssuerFault, Result};

const TIMEOUT: Duration = Duration::from_secs(30);
const ANSWER_BYTES: usize = 1 << 20;

pub(crate) struct SignInClient {
    client: HttpClient,
    /// Whether the config puts the server itself on this machine.
    is_on_loopback: bool,
}

impl SignInClient {
    /// A client that reaches the public internet, and the place where `server` itself is.
    pub async fn for_server(server: &Url) -> Self {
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

    /// Accepts `https` addresses, and on this machine also `http` ones if the server is there too.
    pub fn check_address(&self, address: &str) -> Result<Url> {
        let url = Url::parse(address).map_err(|_| IssuerFault::NotAnAddress(address.into()))?;
        let is_inner = is_loopback(&url) || matches!(url.host(), Some(Host::Ipv4(address)) if address.is_link_local());
        let is_safe = if is_inner {
            self.is_on_loopback && is_loopback(&url) && ["http", "https"].contains(&url.scheme())
        } else {
            url.scheme() == "https"
        };
        if is_safe { Ok(url) } else { Err(IssuerFault::UnsafeAddress(url.into()).into()) }
    }

    pub async fn send(
        &self,
        method: Method,
        address: &str,
        mut headers: HeaderMap,
        body: Vec<u8>,
    ) -> Result<Response<Vec<u8>>> {
        let url = self.check_address(address)?;
        // A code works once, so it must not be lost on a kept connection that the issuer is just closing.
        headers.insert("connection", hyper::header::HeaderValue::from_static("close"));
        let exchange = async {
            let (head, body) = self.client.send(method, &url, headers, body.into()).await?.into_parts();
            Ok(Response::from_parts(head, read_body(body, ANSWER_BYTES).await?))
        };
        let outcome: io::Result<_> =
            tokio::time::timeout(TIMEOUT, exchange).await.unwrap_or_else(|late| Err(late.into()));
        outcome.map_err(|cause| IssuerFault::Unreachable { address: address.into(), cause }.into())
    }

    /// The same as [`Self::send`], in the shape that the `oauth2` crate calls for a token.
    pub async fn send_for_oauth2(&self, request: oauth2::HttpRequest) -> Result<oauth2::HttpResponse> {
        let (head, body) = request.into_parts();
        self.send(head.method, &head.uri.to_string(), head.headers, body).await.map(in_standard_form)
    }

    /// Fetches `addresses` in turn, and returns the first JSON object among the answers.
    pub async fn fetch_first_document(&self, addresses: &[String]) -> Result<Option<Value>> {
        for address in addresses {
            let answer = self.send(Method::GET, address, HeaderMap::new(), Vec::new()).await?;
            if let Ok(document @ Value::Object(_)) = serde_json::from_slice(answer.body())
                && answer.status().is_success()
            {
                return Ok(Some(document));
            }
        }
        Ok(None)
    }
}

/// Corrects the ways in which real issuers bend a token's answer, since the `oauth2` crate reads it strictly.
fn in_standard_form(mut answer: Response<Vec<u8>>) -> Response<Vec<u8>> {
    let Ok(Value::Object(mut fields)) = serde_json::from_slice(answer.body()) else { return answer };
    fields.retain(|_, value| !value.is_null());
    // Slack and GitHub report a refusal with the status 200.
    if fields.contains_key("error") && !fields.contains_key("access_token") {
        *answer.status_mut() = StatusCode::BAD_REQUEST;
    }
    fields.entry("token_type").or_insert("bearer".into());
    if let Some(lifetime) = fields.get_mut("expires_in") {
        let seconds = lifetime.as_f64().or_else(|| lifetime.as_str()?.parse().ok());
        *lifetime = seconds.filter(|seconds| *seconds > 0.0).map(|seconds| seconds as u64).into();
    }
    if let Some(Value::Array(scopes)) = fields.get("scope") {
        fields["scope"] = Vec::from_iter(scopes.iter().filter_map(Value::as_str)).join(" ").into();
    }
    answer.headers_mut().remove("content-type");
    *answer.body_mut() = Value::from(fields).to_string().into();
    answer
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}
