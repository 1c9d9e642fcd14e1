//! The bearer tokens of `toolweir serve`.

use async_trait::async_trait;
use toolweir_policy::Principal;

use crate::error::StoreError;
use crate::files::random_hex;

#[async_trait(?Send)]
pub trait TokenStore {
    /// Returns whether the name was free. The new token is a new principal, so it has no grant or allowance of an earlier
    /// token of that name. It does inherit that token's context with its labels, since the same model may use it.
    async fn add_token(&self, name: &str, servers: &[String]) -> Result<bool, StoreError>;

    /// Gives a token a new secret, and keeps all that belongs to it.
    async fn rotate_token(&self, name: &str) -> Result<(), StoreError>;

    /// Deletes a token. A named token's questions and grants go with it.
    async fn revoke_token(&self, token: &BearerToken) -> Result<(), StoreError>;

    /// In order of name.
    async fn tokens(&self) -> Result<Vec<BearerToken>, StoreError>;

    async fn token(&self, name: &str) -> Result<BearerToken, StoreError> {
        let found = self.tokens().await?.into_iter().find(|token| token.name == name);
        found.ok_or_else(|| StoreError::NoToken(name.into()))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BearerToken {
    pub name: String,
    pub principal: Principal,
    pub secret: String,
    /// The servers that it may use. Empty means every server.
    pub servers: Vec<String>,
}

impl BearerToken {
    pub const DEFAULT: &str = "default";

    pub fn may_use(&self, server: &str) -> bool {
        self.servers.is_empty() || self.servers.iter().any(|name| name == server)
    }

    /// Makes a secret in a shape that the secret scanner knows, so that no result can carry it to a model.
    pub fn fresh_secret() -> String {
        format!("twr_{}", random_hex(32))
    }

    /// Whom a token stands for. The default token is how the local user reaches their own gateway over HTTP.
    pub fn principal_of(name: &str, id: String) -> Principal {
        if name == Self::DEFAULT { Principal::Local } else { Principal::Token { name: name.into(), id } }
    }
}
