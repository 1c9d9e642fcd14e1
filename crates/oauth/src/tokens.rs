//! What an issuer has given out: the client's registration and its tokens.

use oauth2::basic::{BasicClient, BasicTokenResponse};
use oauth2::{AuthType, ClientId, ClientSecret, EndpointNotSet, EndpointSet, TokenResponse, TokenUrl};
use serde::{Deserialize, Serialize};

use crate::error::{IssuerFault, Result};

/// A token is renewed this long before it ends.
const MARGIN_SECONDS: i64 = 30;

/// One login's tokens, with all that is needed to refresh them. This is a stored format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct IssuedTokens {
    pub issuer: String,
    pub token_endpoint: String,
    /// The server that the tokens are for. It is empty if the issuer is not told.
    pub resource: String,
    pub client_id: String,
    pub client_secret: Option<String>,
    pub sends_secret_in_body: bool,
    pub redirect_port: u16,
    /// The redirect address without its port, if it is not the usual one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub redirect: Option<String>,
    pub scopes: Vec<String>,
    /// Those that the issuer says it has granted, if it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub granted_scopes: Option<Vec<String>>,
    pub access_token: String,
    pub refresh_token: Option<String>,
    /// When to refresh, in seconds since 1970.
    pub expires_at: Option<i64>,
}

impl IssuedTokens {
    /// The OAuth client that these tokens belong to.
    pub fn client(
        &self,
    ) -> Result<BasicClient<EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>> {
        let client = BasicClient::new(ClientId::new(self.client_id.clone())).set_token_uri(
            TokenUrl::new(self.token_endpoint.clone())
                .map_err(|_| IssuerFault::NotAnAddress(self.token_endpoint.clone()))?,
        );
        let client =
            client.set_auth_type(if self.sends_secret_in_body { AuthType::RequestBody } else { AuthType::BasicAuth });
        Ok(self
            .client_secret
            .iter()
            .fold(client, |client, secret| client.set_client_secret(ClientSecret::new(secret.clone()))))
    }

    /// Takes in the issuer's answer. An answer without a refresh token leaves the old one in use.
    pub fn update(&mut self, tokens: &BasicTokenResponse) {
        self.access_token = tokens.access_token().secret().clone();
        self.refresh_token = tokens.refresh_token().map(|token| token.secret().clone()).or(self.refresh_token.take());
        let granted = tokens.scopes().map(|scopes| scopes.iter().map(|scope| scope.to_string()).collect());
        self.granted_scopes = granted.or(self.granted_scopes.take());
        let lifetime =
            tokens.expires_in().map(|lifetime| i64::from(u32::try_from(lifetime.as_secs()).unwrap_or(u32::MAX)));
        self.expires_at = lifetime.map(|seconds| now() + seconds - MARGIN_SECONDS.min(seconds / 2));
    }

    /// The parameter that names the server in each request to the issuer (RFC 8707).
    pub fn resource_parameter(&self) -> Option<(&'static str, String)> {
        (!self.resource.is_empty()).then(|| ("resource", self.resource.clone()))
    }

    /// Whether it is time to refresh the access token.
    pub fn is_due(&self) -> bool {
        self.refresh_token.is_some() && self.has_run_out()
    }

    pub fn has_run_out(&self) -> bool {
        self.expires_at.is_some_and(|end| end <= now())
    }
}

pub(crate) fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}
