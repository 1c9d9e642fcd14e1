//! Fills a remote server's secrets into its address, its headers and its OAuth client.

use std::collections::BTreeMap;

use toolweir_policy::config::{OauthConfig, ServerConfig};
use url::Url;

use crate::error::SecretError;
use crate::known::without_scheme;
use crate::sources::{read_secret, read_secret_blocking};
use toolweir_paths::expand_with;

/// Where a remote server is, and what it is sent.
pub struct RemoteAddress {
    pub url: Url,
    pub headers: Vec<(String, String)>,
    /// The values of its `secrets`, which `${NAME}` in the address and the headers may name.
    pub secrets: Vec<String>,
    /// Its `oauth` settings, if they ask for client credentials.
    pub client_credentials: Option<OauthConfig>,
}

impl RemoteAddress {
    /// Reads the server's secrets, and fills them in.
    pub async fn read(settings: &ServerConfig) -> Result<Self, SecretError> {
        let mut secrets = BTreeMap::new();
        for (name, secret) in &settings.secrets {
            secrets.insert(name.clone(), read_secret(settings, name, secret).await?);
        }
        Self::fill(settings, &secrets)
    }

    /// The same as [`Self::read`], on this thread.
    pub fn read_blocking(settings: &ServerConfig) -> Result<Self, SecretError> {
        Self::fill(settings, &read_all_blocking(settings)?)
    }

    fn fill(settings: &ServerConfig, secrets: &BTreeMap<String, String>) -> Result<Self, SecretError> {
        let url = Url::parse(&expand_with(settings.url.as_deref().unwrap_or_default(), secrets)?).ok();
        let url = url.filter(|url| ["http", "https"].contains(&url.scheme())).ok_or(SecretError::BadUrl)?;
        let headers = settings.headers.iter().map(|(name, value)| Ok((name.clone(), expand_with(value, secrets)?)));
        let headers = headers.collect::<Result<_, SecretError>>()?;
        let mut client_credentials = settings.oauth.client_credentials.then(|| settings.oauth.clone());
        if let Some(OauthConfig { client_id, client_secret, private_key, issuer, .. }) = &mut client_credentials {
            for text in [client_id, client_secret, private_key, issuer].into_iter().flatten() {
                *text = expand_with(text, secrets)?;
            }
        }
        let secrets = secrets.values().map(|value| without_scheme(value).into()).collect();
        Ok(Self { url, headers, secrets, client_credentials })
    }
}

/// Returns the secret of the OAuth client that a server's settings name, if they name one.
pub fn read_client_secret_blocking(settings: &ServerConfig) -> Result<Option<String>, SecretError> {
    let Some(written) = &settings.oauth.client_secret else { return Ok(None) };
    Ok(Some(expand_with(written, &read_all_blocking(settings)?)?))
}

fn read_all_blocking(settings: &ServerConfig) -> Result<BTreeMap<String, String>, SecretError> {
    let read = |(name, secret): (&String, _)| Ok((name.clone(), read_secret_blocking(settings, name, secret)?));
    settings.secrets.iter().map(read).collect()
}
