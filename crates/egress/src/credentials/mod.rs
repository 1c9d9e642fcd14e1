//! A token that the server never sees. It holds a placeholder, which becomes the token on the way to the token's hosts.

mod authority;
mod scrubber;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use hyper::HeaderMap;
use hyper::header::HeaderValue;
use toolweir_policy::hosts::HostGrant;
use toolweir_store::random_hex;

pub(crate) use self::authority::CertificateAuthority;
pub(crate) use self::scrubber::Scrubber;
use crate::policy::RequestRefusal;

/// A real token, the placeholder that stands for it in the sandbox, and the hosts that it may be sent to.
pub struct Credential {
    /// It is as long as the token, so that no length in a reply needs mending, and has the token's prefix, which
    /// servers check.
    pub placeholder: String,
    token: String,
    hosts: Vec<HostGrant>,
    /// A header that carries it, beside the usual ones, in lower case.
    header: Option<String>,
}

impl Credential {
    pub fn new(token: String, hosts: Vec<HostGrant>, header: Option<&str>) -> Self {
        let start = &token[..token.floor_char_boundary(12.min(token.len() / 3))];
        let prefix = start.rfind(['_', '-']).map_or("", |end| &start[..=end]);
        let mark = if token.len() - prefix.len() >= 24 { "placeholder" } else { "" };
        let mut placeholder = format!("{prefix}{mark}{}", random_hex(token.len()));
        placeholder.truncate(token.len());
        Self { placeholder, token, hosts, header: header.map(str::to_ascii_lowercase) }
    }

    /// Whether the token may be sent to this host and port.
    pub(crate) fn is_for(&self, host: &str, port: u16) -> bool {
        self.hosts.iter().any(|grant| {
            grant.has_port(port)
                && (grant.has_name(host) || host.parse().is_ok_and(|address| grant.has_address(address)))
        })
    }

    /// Returns a header's `value` with the token in it, if it is the placeholder and no more: bare, after a scheme, or in a Basic pair.
    fn with_token(&self, value: &str) -> Option<String> {
        let (scheme, credential) = value
            .split_once(' ')
            .filter(|(scheme, _)| scheme.len() <= 12 && scheme.bytes().all(|byte| byte.is_ascii_alphabetic()))
            .unwrap_or(("", value));
        let swapped = if credential == self.placeholder {
            self.token.clone()
        } else {
            let pair =
                String::from_utf8(BASE64.decode(credential).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?)
                    .ok()?;
            // With the token as the user's name, a long password could be someone else's token.
            let is_ours = pair.split_once(':').is_some_and(|(user, password)| {
                (password == self.placeholder && (user.len() < 20 || user.contains('@')))
                    || (user == self.placeholder && password.len() < 16)
            });
            BASE64.encode(is_ours.then(|| pair.replace(&self.placeholder, &self.token))?)
        };
        Some(format!("{scheme} {swapped}").trim_start().into())
    }
}

/// Replaces the placeholder by the token in each header that carries a credential, and returns what must then be kept out
/// of the reply. `is_harmless` says that the request's method changes nothing.
///
/// Nothing is swapped in a URL, a body or another header, where the host might store it for the server to read back.
pub(crate) fn insert_tokens(
    credentials: &[&Credential],
    headers: &mut HeaderMap,
    query: &str,
    is_harmless: bool,
) -> Result<Scrubber, RequestRefusal> {
    // A name such as `page-token` ends like that of a credential, but is none.
    let is_credential = |name: &str| {
        let name = name.to_ascii_lowercase().replace('_', "-");
        let is_usual =
            ["authorization", "api-key", "apikey", "token", "secret", "password"].iter().any(|end| name.ends_with(end));
        (is_usual
            && !["page", "next", "cursor", "continuation", "idempotency", "atlassian"]
                .iter()
                .any(|word| name.contains(word)))
            || credentials.iter().any(|credential| credential.header.as_ref() == Some(&name))
    };
    if url::form_urlencoded::parse(query.as_bytes()).any(|(name, _)| is_credential(&name)) {
        return Err(RequestRefusal::ForeignCredential);
    }
    let mut pairs: Vec<_> =
        credentials.iter().map(|credential| (credential.token.clone(), credential.placeholder.clone())).collect();
    for (_, value) in headers.iter_mut().filter(|(name, _)| is_credential(name.as_str())) {
        let written = value.to_str().map_err(|_| RequestRefusal::ForeignCredential)?.to_owned();
        let swapped = credentials
            .iter()
            .find_map(|credential| credential.with_token(&written))
            .ok_or(RequestRefusal::ForeignCredential)?;
        *value = HeaderValue::from_str(&swapped).map_err(|_| RequestRefusal::UnsendableToken)?;
        let last_word = |text: &str| text.rsplit(' ').next().unwrap_or_default().to_owned();
        pairs.push((last_word(&swapped), last_word(&written)));
    }
    // Some services take a credential in the body, where it cannot be told from data.
    if pairs.len() == credentials.len() && !is_harmless {
        return Err(RequestRefusal::WriteWithoutCredential);
    }
    Ok(Scrubber::new(pairs))
}
