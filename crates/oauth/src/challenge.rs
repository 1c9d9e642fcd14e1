//! Reads what a server asks for when it refuses a request.

use std::sync::LazyLock;

use hyper::HeaderMap;
use hyper::header::WWW_AUTHENTICATE;
use regex::Regex;
use serde::{Deserialize, Serialize};

/// What a `WWW-Authenticate` header asks for.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Challenge {
    /// The address of the server's document that names its issuer.
    pub metadata: Option<String>,
    pub scopes: Vec<String>,
    /// Whether the token was good, but lacked a scope.
    pub needs_scope: bool,
}

impl Challenge {
    pub fn read(headers: &HeaderMap) -> Self {
        let mut challenge = Self::default();
        let lines = headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        for (name, value) in lines.flat_map(parameters) {
            match name.to_ascii_lowercase().as_str() {
                "resource_metadata" => challenge.metadata = Some(value),
                "scope" => challenge.scopes = value.split_whitespace().map(Into::into).collect(),
                "error" => challenge.needs_scope = value == "insufficient_scope",
                _ => {}
            }
        }
        challenge
    }
}

/// The names and values in one header. Servers that leave an address unquoted, or put no commas between parameters,
/// break the header's grammar, so such a header is searched for whatever looks like a parameter.
fn parameters(header: &str) -> Vec<(&str, String)> {
    static LOOSE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"([A-Za-z_]+) *= *(?:"([^"]*)"|([^ ,]*))"#).expect("the tests use it"));
    match http_auth::parse_challenges(header) {
        Ok(challenges) => {
            let parameters = challenges.into_iter().flat_map(|challenge| challenge.params);
            parameters.map(|(name, value)| (name, value.to_unescaped())).collect()
        }
        Err(_) => LOOSE
            .captures_iter(header)
            .map(|found| found.extract())
            .map(|(_, [name, value])| (name, value.into()))
            .collect(),
    }
}
