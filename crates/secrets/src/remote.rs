//! Fills a remote server's secrets into its address, its headers and its OAuth client.

use toolweir_policy::config::ServerConfig;
use url::Url;

use crate::error::SecretError;
use crate::known::without_scheme;
use crate::sources::read_all;
use crate::variables::expand_with;

/// Where a remote server is, and what it is sent.
pub struct Address {
    pub url: Url,
    pub headers: Vec<(String, String)>,
    /// The values of its `secrets`, which `${NAME}` in the address and the headers may name.
    pub secrets: Vec<String>,
}

pub fn address(settings: &ServerConfig) -> Result<Address, SecretError> {
    let secrets = read_all(settings)?;
    let fill = |text: &str| expand_with(text, &secrets);
    let url = Url::parse(&fill(settings.url.as_deref().unwrap_or_default())?).ok();
    let url = url.filter(|url| ["http", "https"].contains(&url.scheme())).ok_or(SecretError::BadUrl)?;
    let headers = settings.headers.iter().map(|(name, value)| Ok((name.clone(), fill(value)?)));
    let headers = headers.collect::<Result<_, SecretError>>()?;
    Ok(Address { url, headers, secrets: secrets.values().map(|value| without_scheme(value).into()).collect() })
}

/// The secret of the OAuth client that a server's settings name.
pub fn client_secret(settings: &ServerConfig) -> Result<Option<String>, SecretError> {
    let Some(written) = &settings.oauth.client_secret else { return Ok(None) };
    Ok(Some(expand_with(written, &read_all(settings)?)?))
}
