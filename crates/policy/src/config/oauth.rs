//! A remote server's settings for signing in.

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
        // The server would be sent a token that is good for another service.
        let origin = |address: &str| Url::parse(address).ok().map(|url| url.origin());
        let is_foreign = |resource: &String| origin(resource).is_none_or(|own| Some(own) != origin(server));
        self.resource
            .as_ref()
            .is_some_and(is_foreign)
            .then_some("has an OAuth resource on another host than its `url`, so it would be sent a token for another service. Correct or remove `oauth.resource`")
    }
}
