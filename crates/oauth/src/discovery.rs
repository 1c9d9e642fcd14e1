//! Finds the issuer that gives out a server's tokens, and checks that both are who they say.

use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use crate::challenge::Challenge;
use crate::error::{IssuerFault, Result};
use crate::requests::SignInClient;

/// How an issuer describes itself (RFC 8414).
#[derive(Deserialize)]
pub(crate) struct IssuerMetadata {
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

pub(crate) struct Discovered {
    pub issuer: IssuerMetadata,
    /// What the token is to be for.
    pub resource: String,
    /// The scopes that the server says it knows.
    pub scopes: Vec<String>,
}

/// Reads the server's own document (RFC 9728), and then that of the issuer which it names.
pub(crate) async fn discover(http: &SignInClient, server: &Url, challenge: &Challenge) -> Result<Discovered> {
    let (origin, path) = split_origin(server);
    let well_known = [path, ""].map(|path| format!("{origin}/.well-known/oauth-protected-resource{path}"));
    let addresses = challenge.metadata.clone().map_or(well_known.into(), |address| vec![address]);
    // Servers of the 2025-03-26 revision have no such document, and are their own issuers.
    let own = json!({"resource": format!("{origin}{path}"), "authorization_servers": [origin]});
    let document = http.fetch_first_document(&addresses).await?.unwrap_or(own);
    let resource = document["resource"].as_str().unwrap_or_default();
    let covers = |resource: Url| {
        resource.origin() == server.origin()
            && format!("{path}/").starts_with(&format!("{}/", split_origin(&resource).1))
    };
    if !Url::parse(resource).is_ok_and(covers) {
        return Err(IssuerFault::OtherResource(resource.into()).into());
    }

    let name = document["authorization_servers"][0].as_str().ok_or(IssuerFault::NoIssuer)?;
    let address = http.check_address(name)?;
    let (origin, path) = split_origin(&address);
    let addresses = [
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
        format!("{origin}/.well-known/openid-configuration{path}"),
        format!("{origin}{path}/.well-known/openid-configuration"),
    ];
    let metadata = http.fetch_first_document(&addresses).await?.ok_or_else(|| IssuerFault::NoMetadata(name.into()))?;
    let issuer: IssuerMetadata = serde_json::from_value(metadata)
        .map_err(|cause| IssuerFault::IncompleteMetadata { issuer: name.into(), cause })?;
    let is_same = issuer.issuer == name || (path.is_empty() && issuer.issuer.trim_end_matches('/') == origin);
    if !is_same {
        return Err(IssuerFault::OtherIssuer { expected: name.into(), found: issuer.issuer }.into());
    }
    if !issuer.code_challenge_methods_supported.iter().any(|method| method == "S256") {
        return Err(IssuerFault::NoPkce(name.into()).into());
    }
    let scopes = document["scopes_supported"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .map(Into::into)
        .collect();
    Ok(Discovered { issuer, resource: resource.into(), scopes })
}

/// Returns the origin, and the path without a last slash.
fn split_origin(url: &Url) -> (String, &str) {
    (url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}
