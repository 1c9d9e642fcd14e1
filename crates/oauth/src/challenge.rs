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
                "resource_metadata" => challenge.metadata = Some(value.into()),
                "scope" => challenge.scopes = value.split_whitespace().map(Into::into).collect(),
                "error" => challenge.needs_scope = value == "insufficient_scope",
                _ => {}
            }
        }
        challenge
    }
}

/// The names and values in one header.
///
/// Servers break the header's grammar, as by leaving an address unquoted or putting no commas between parameters. A
/// strict parser refuses such a header whole, so this searches for whatever looks like a parameter. An escaped quote does
/// not end a value. Escapes are left in, since none of the values that are used may have any.
fn parameters(header: &str) -> impl Iterator<Item = (&str, &str)> {
    static PARAMETER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"([A-Za-z0-9_-]+) *= *(?:"((?:[^"\\]|\\.)*)"|([^ ,]*))"#).expect("the pattern is valid")
    });
    PARAMETER.captures_iter(header).map(|found| found.extract()).map(|(_, [name, value])| (name, value))
}
