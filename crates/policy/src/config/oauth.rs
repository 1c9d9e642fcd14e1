//! A remote server's settings for signing in.

use std::ops::Not;

use serde::{Deserialize, Serialize};
use url::Url;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct OauthConfig {
    /// A client that you registered with the issuer, or the address of a client metadata document.
    pub client_id: Option<String>,
    /// Its secret. `${NAME}` names one of the server's `secrets`, or a variable.
    pub client_secret: Option<String>,
    /// Ask for these, not for those that the server names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
    /// The address that the client is registered for, such as `http://localhost:3118/callback`.
    pub redirect: Option<String>,
    /// The resource to ask for, not the one that the server names.
    pub resource: Option<String>,
    /// The issuer to sign in at, whichever one the server names.
    pub issuer: Option<String>,
    /// Get tokens as the client itself, with no browser. It needs `issuer`, `client_id`, and a secret or a key.
    #[serde(skip_serializing_if = "Not::not")]
    pub client_credentials: bool,
    /// For client credentials: an RSA or P-256 key as PEM, in the place of a secret. Write `${NAME}` here too.
    pub private_key: Option<String>,
    /// Sign in although the issuer does not say that it checks PKCE.
    #[serde(skip_serializing_if = "Not::not")]
    pub danger_assume_pkce: bool,
    /// Do not tell the issuer which server the token is for. Then `scopes` must say that.
    #[serde(skip_serializing_if = "Not::not")]
    pub danger_omit_resource: bool,
}

impl OauthConfig {
    /// The hosts that a redirect may name. Only these keep the code that the browser brings back on this machine.
    pub const REDIRECT_HOSTS: [&str; 2] = ["127.0.0.1", "localhost"];

    /// What is wrong with these settings, in words that follow the server's name. `server` is its address.
    pub fn problem(&self, server: &str) -> Option<&'static str> {
        let is_loopback =
            |url: Url| url.scheme() == "http" && Self::REDIRECT_HOSTS.contains(&url.host_str().unwrap_or_default());
        if self.redirect.as_ref().is_some_and(|redirect| !Url::parse(redirect).is_ok_and(is_loopback)) {
            return Some(
                "has an OAuth redirect that does not start with http://127.0.0.1 or http://localhost. Any other address would hand your login to another machine",
            );
        }
        let has_one_proof = self.client_secret.is_some() != self.private_key.is_some();
        if self.client_credentials && !(self.issuer.is_some() && self.client_id.is_some() && has_one_proof) {
            return Some(
                "has `oauth.client_credentials`, which needs `issuer`, `client_id`, and either `client_secret` or `private_key` beside it",
            );
        }
        if self.private_key.as_ref().is_some_and(|key| !self.client_credentials || !key.starts_with("${")) {
            return Some(
                "has an `oauth.private_key`, which is only for `client_credentials` and must name a secret or a variable, as in \"${KEY}\"",
            );
        }
        // Otherwise the server would choose what its token is good for.
        if self.danger_omit_resource && (self.scopes.is_empty() || self.resource.is_some()) {
            return Some(
                "leaves the OAuth resource out, so it needs `oauth.scopes` to say what the token is for, and no `oauth.resource`",
            );
        }
        // The server would be sent a token that is good for another service.
        let origin = |address: &str| Url::parse(address).ok().map(|url| url.origin());
        let is_foreign = |resource: &String| origin(resource).is_none_or(|own| Some(own) != origin(server));
        self.resource
            .as_ref()
            .is_some_and(is_foreign)
            .then_some("has an OAuth resource on another host than its `url`, so it would be sent a token for another service. Correct or remove `oauth.resource`")
    }
}
