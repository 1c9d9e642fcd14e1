//! From a server's refusal to the issuer that can grant a token.

use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use hyper::HeaderMap;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use crate::web::Web;

/// What a `WWW-Authenticate` header asks for.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Challenge {
    pub metadata: Option<String>,
    pub scopes: Vec<String>,
    pub needs_scope: bool,
}

static PARAMETER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"([A-Za-z_]+) *= *(?:"([^"]*)"|([^ ,]*))"#).expect("the tests use it"));

impl Challenge {
    pub fn read(headers: &HeaderMap) -> Self {
        let mut challenge = Self::default();
        for found in headers
            .get_all("www-authenticate")
            .iter()
            .flat_map(|value| PARAMETER.captures_iter(value.to_str().unwrap_or_default()))
        {
            let (_, [name, value]) = found.extract();
            match name.to_ascii_lowercase().as_str() {
                "resource_metadata" => challenge.metadata = Some(value.into()),
                "scope" => challenge.scopes = value.split_whitespace().map(Into::into).collect(),
                "error" => challenge.needs_scope = value == "insufficient_scope",
                _ => {}
            }
        }
        challenge
    }
}

#[derive(Deserialize)]
pub struct Issuer {
    pub issuer: String,
    pub authorization_endpoint: String,
    pub token_endpoint: String,
    pub registration_endpoint: Option<String>,
    #[serde(default)]
    pub scopes_supported: Vec<String>,
    #[serde(default)]
    code_challenge_methods_supported: Vec<String>,
    #[serde(default)]
    pub token_endpoint_auth_methods_supported: Vec<String>,
    #[serde(default)]
    pub client_id_metadata_document_supported: bool,
    #[serde(default)]
    pub authorization_response_iss_parameter_supported: bool,
}

pub struct Discovered {
    pub issuer: Issuer,
    /// What the token is to be for.
    pub resource: String,
    pub scopes: Vec<String>,
}

pub async fn discover(web: &Web, server: &Url, challenge: &Challenge) -> Result<Discovered> {
    let (origin, path) = split(server);
    let well_known = [path, ""].map(|path| format!("{origin}/.well-known/oauth-protected-resource{path}"));
    let addresses = challenge.metadata.clone().map_or(well_known.into(), |address| vec![address]);
    // Servers of the 2025-03-26 revision have no such document, and are their own issuers.
    let own = json!({"resource": format!("{origin}{path}"), "authorization_servers": [origin]});
    let document = web.first_document(&addresses).await?.unwrap_or(own);
    let resource = document["resource"].as_str().unwrap_or_default();
    let covers = |resource: Url| {
        resource.origin() == server.origin() && format!("{path}/").starts_with(&format!("{}/", split(&resource).1))
    };
    ensure!(
        Url::parse(resource).is_ok_and(covers),
        "the server asks for a token that is meant for `{resource}`, not for itself"
    );

    let name = document["authorization_servers"][0].as_str().context("the server names no issuer of tokens")?;
    let address = web.checked(name)?;
    let (origin, path) = split(&address);
    let addresses = [
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
        format!("{origin}/.well-known/openid-configuration{path}"),
        format!("{origin}{path}/.well-known/openid-configuration"),
    ];
    let metadata =
        web.first_document(&addresses).await?.with_context(|| format!("the issuer {name} publishes no metadata"))?;
    let issuer: Issuer =
        serde_json::from_value(metadata).with_context(|| format!("the metadata of {name} is incomplete"))?;
    ensure!(
        issuer.issuer == name || (path.is_empty() && issuer.issuer.trim_end_matches('/') == origin),
        "the metadata of {name} belongs to another issuer, {}",
        issuer.issuer
    );
    ensure!(
        issuer.code_challenge_methods_supported.iter().any(|method| method == "S256"),
        "the issuer {name} does not offer PKCE with S256, without which a code could be stolen"
    );
    let scopes = document["scopes_supported"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .map(Into::into)
        .collect();
    Ok(Discovered { issuer, resource: resource.into(), scopes })
}

/// The origin, and the path without a last slash.
fn split(url: &Url) -> (String, &str) {
    (url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}
