//! Asks a configured HTTP server on this machine whether it accepts requests that it should refuse.
//! No request calls a tool.

use std::net::TcpListener;
use std::time::Duration;

use hyper::{HeaderMap, Method};
use serde_json::json;
use toolweir_inspect::finding::{Finding, Rule};
use toolweir_net::HttpClient;
use toolweir_policy::config::ServerConfig;
use toolweir_secrets::RemoteAddress;
use toolweir_wire::{Revision, meta, mirror};

const TIMEOUT: Duration = Duration::from_secs(3);

pub async fn probe(settings: &ServerConfig) -> Vec<Finding> {
    let Ok(RemoteAddress { url, headers, .. }) = RemoteAddress::read(settings).await else { return Vec::new() };
    if !["localhost", "127.0.0.1", "[::1]"].contains(&url.host_str().unwrap_or_default()) {
        return Vec::new();
    }
    let (client, modern) = (HttpClient::new(|address| address.is_loopback()), Revision::MODERN.as_str());
    let accepts = async |is_modern: bool, with_credentials: bool, extra: &[(&str, &str)]| {
        let (method, params) = if is_modern {
            ("server/discover", json!({"_meta": {meta::VERSION: modern, meta::CAPABILITIES: {}}}))
        } else {
            (
                "initialize",
                json!({
                    "protocolVersion": Revision::NEWEST_LEGACY.as_str(),
                    "capabilities": {},
                    "clientInfo": {"name": "toolweir-scan", "version": "1"},
                }),
            )
        };
        let mut pairs = vec![("content-type", "application/json"), ("accept", "application/json, text/event-stream")];
        pairs.extend([(mirror::VERSION, modern), (mirror::METHOD, method)].iter().filter(|_| is_modern));
        pairs.extend(headers.iter().filter(|_| with_credentials).map(|(name, value)| (name.as_str(), value.as_str())));
        let mut sent = HeaderMap::new();
        for (name, value) in pairs
            .iter()
            .chain(extra)
            .filter_map(|(name, value)| name.parse::<hyper::header::HeaderName>().ok().zip(value.parse().ok()))
        {
            sent.insert(name, value);
        }
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string();
        tokio::time::timeout(TIMEOUT, client.send(Method::POST, &url, sent, body.into()))
            .await
            .is_ok_and(|answer| answer.is_ok_and(|answer| answer.status().is_success()))
    };
    let is_modern = !accepts(false, true, &[]).await;
    // Binding sends nothing, and fails only if the server has taken the port on every address.
    let is_everywhere = TcpListener::bind(("127.0.0.2", url.port_or_known_default().unwrap_or_default()))
        .is_err_and(|error| error.kind() == std::io::ErrorKind::AddrInUse);
    let flaws = [
        (accepts(is_modern, true, &[("origin", "https://foreign.example")]).await, "It accepts a foreign Origin."),
        (accepts(is_modern, false, &[]).await, "It needs no token."),
        (is_everywhere, "It listens beyond loopback."),
        (
            accepts(true, true, &[(mirror::METHOD, "tools/list")]).await,
            "It accepts headers that disagree with the body.",
        ),
    ];
    flaws
        .into_iter()
        .filter(|(is_found, _)| *is_found)
        .map(|(_, flaw)| Finding::new(Rule::OpenEndpoint, flaw).at("url"))
        .collect()
}
