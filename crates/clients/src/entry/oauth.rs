//! Translates an entry's OAuth settings into Toolweir's.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::Value;
use sha2::{Digest, Sha256};
use toolweir_policy::config::OauthConfig;
use url::Url;

use super::Obstacle;
use crate::apps::variables::Translator;
use crate::document::values::{strings, text};
use crate::{AppId, ClientApp};

pub const CLIENT_ID: [&str; 2] = ["clientId", "client_id"];
pub const CLIENT_SECRET: [&str; 2] = ["clientSecret", "client_secret"];
const SCOPES: [&str; 2] = ["scopes", "scope"];
const PORT: [&str; 2] = ["callbackPort", "callback_port"];
const REDIRECT: [&str; 2] = ["redirectUri", "callback_url"];
const HARMLESS: [&str; 2] = ["enabled", "token_endpoint_auth_method"];

/// Reads the OAuth settings of `entry`. `file` is the whole content, where Codex has defaults for all entries.
pub fn read(
    client: &ClientApp,
    file: &Value,
    entry: &Value,
    translator: &mut Translator<'_>,
) -> Result<OauthConfig, Obstacle> {
    let oauth = &entry["oauth"];
    let known = [CLIENT_ID, CLIENT_SECRET, SCOPES, PORT, REDIRECT, HARMLESS].concat();
    if let Some(key) =
        oauth.as_object().into_iter().flat_map(|members| members.keys()).find(|key| !known.contains(&key.as_str()))
    {
        return Err(Obstacle::UnknownOauthKey(key.clone()));
    }
    let setting = |names: [&str; 2]| names.iter().find_map(|name| text(&oauth[name]));
    let scopes = [&oauth[SCOPES[0]], &oauth[SCOPES[1]], &entry["scopes"]].map(strings).concat();
    let address = text(&entry["url"]).unwrap_or_default();
    let mut settings = OauthConfig {
        client_id: setting(CLIENT_ID).map(|id| translator.translate(&id)),
        client_secret: setting(CLIENT_SECRET).map(|secret| translator.translate(&secret)),
        scopes: scopes.iter().flat_map(|scopes| scopes.split_whitespace()).map(Into::into).collect(),
        resource: text(&entry["oauth_resource"]),
        ..OauthConfig::default()
    };
    // An OAuth client that `login` registers may use any redirect. One that the user registered is tied to its own.
    if settings.client_id.is_some() || setting(PORT).is_some() {
        let redirect = setting(REDIRECT).map_or_else(|| usual_redirect(client, file, &address), Some);
        let redirect = redirect.ok_or(Obstacle::UnknownRedirect)?;
        let mut redirect = Url::parse(&redirect).map_err(|_| Obstacle::InvalidRedirect)?;
        let port = setting(PORT).or(text(&file["mcp_oauth_callback_port"]));
        let port = port.map(|port| port.parse()).transpose().map_err(|_| Obstacle::InvalidPort)?;
        let is_usual = setting(REDIRECT).is_none();
        let _ = redirect.set_port(if is_usual { port.or(redirect.port()) } else { redirect.port().or(port) });
        settings.redirect = Some(redirect.into());
    }
    settings.problem(&address).map_or(Ok(settings), |problem| Err(Obstacle::InvalidSettings(problem.to_string())))
}

/// The redirect address that `client` uses when the entry names none.
fn usual_redirect(client: &ClientApp, file: &Value, address: &str) -> Option<String> {
    Some(match client.id {
        AppId::ClaudeCode => "http://localhost/callback".into(),
        AppId::GeminiCli => "http://localhost/oauth/callback".into(),
        AppId::Opencode => "http://127.0.0.1:19876/mcp/oauth/callback".into(),
        // Codex ends the path with a few bytes of the digest of the server's address.
        AppId::Codex => {
            let base = file["mcp_oauth_callback_url"].as_str().unwrap_or("http://127.0.0.1/callback");
            let digest = Sha256::digest(Url::parse(address).ok()?.as_str());
            format!("{}/{}", base.trim_end_matches('/'), URL_SAFE_NO_PAD.encode(&digest[..9]))
        }
        _ => return None,
    })
}
