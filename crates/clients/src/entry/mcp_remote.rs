//! `mcp-remote URL` only relays to a remote server. Toolweir connects to that itself, and signs in itself, which the
//! relay could not do from inside a sandbox.

use std::path::Path;

use serde_json::Value;
use toolweir_policy::config::package::PackageRequest;
use toolweir_policy::config::{OauthConfig, ServerConfig};

use super::Obstacle;

const NAME: &str = "mcp-remote";

/// Options about the relay itself: those without a value, and those with one.
const IDLE_SWITCHES: [&str; 4] = ["--allow-http", "--debug", "--silent", "--enable-proxy"];
const IDLE_OPTIONS: [&str; 2] = ["--transport", "--auth-timeout"];

/// The relay's variables that decide how it connects. Toolweir takes those from its own environment only.
const CONNECTING: [&str; 5] =
    ["HTTPS_PROXY", "HTTP_PROXY", "NODE_EXTRA_CA_CERTS", "NODE_TLS_REJECT_UNAUTHORIZED", "ALL_PROXY"];

/// The remote server that `settings` relay to. `None` if they start another program.
pub fn remote_behind(settings: &ServerConfig) -> Option<Result<ServerConfig, Obstacle>> {
    let words = match PackageRequest::read(settings) {
        Some(request) => {
            request.ok().filter(|it| it.name() == NAME && it.program.as_ref().is_none_or(|name| name == NAME))?.args
        }
        None => Path::new(settings.command.as_ref()?).ends_with(NAME).then(|| settings.args.clone())?,
    };
    Some(read(&words, settings))
}

fn read(words: &[String], relay: &ServerConfig) -> Result<ServerConfig, Obstacle> {
    if let Some(name) = relay.env.keys().find(|name| CONNECTING.contains(&name.to_ascii_uppercase().as_str())) {
        return Err(Obstacle::RelayVariable(name.clone()));
    }
    let (mut remote, mut words) = (ServerConfig::default(), words.iter());
    let (mut host, mut port) = ("localhost", None);
    while let Some(word) = words.next() {
        let unsupported = || Obstacle::RelayOption(word.split('=').next().unwrap_or_default().into());
        let mut value = || words.next().ok_or_else(unsupported);
        let json = |text: &str| serde_json::from_str::<Value>(text).map_err(|_| unsupported());
        let oauth = &mut remote.oauth;
        match word.as_str() {
            "--header" => {
                let (name, value) = value()?.split_once(':').ok_or_else(unsupported)?;
                remote.headers.insert(name.trim().into(), with_variables(value.trim(), relay));
            }
            "--host" => host = value()?,
            "--resource" => oauth.resource = Some(value()?.clone()),
            "--disable-resource-parameter" => oauth.danger_omit_resource = true,
            "--static-oauth-client-info" => {
                let client = json(value()?)?;
                [oauth.client_id, oauth.client_secret] = ["client_id", "client_secret"]
                    .map(|key| client[key].as_str().map(|text| with_variables(text, relay)));
            }
            "--static-oauth-client-metadata" => {
                let scope = json(value()?)?["scope"].take();
                oauth.scopes = scope.as_str().unwrap_or_default().split_whitespace().map(Into::into).collect();
            }
            flag if IDLE_OPTIONS.contains(&flag) => _ = value()?,
            flag if IDLE_SWITCHES.contains(&flag) => {}
            flag if flag.starts_with('-') => return Err(unsupported()),
            address if remote.url.is_none() => remote.url = Some(address.into()),
            number => port = Some(number.parse::<u16>().map_err(|_| Obstacle::InvalidPort)?),
        }
    }
    let address = remote.url.as_deref().filter(|url| url.starts_with("http") || url.starts_with("${"));
    let address = address.ok_or(Obstacle::NotWebAddress)?;
    if remote.oauth.client_id.is_some() {
        let port = port.ok_or(Obstacle::RelayPort)?;
        remote.oauth = OauthConfig { redirect: Some(format!("http://{host}:{port}/oauth/callback")), ..remote.oauth };
    }
    remote.oauth.problem(address).map_or(Ok(remote), |problem| Err(Obstacle::InvalidSettings(problem.into())))
}

/// The relay fills in each `${NAME}` itself, from its entry's variables or else from those that it inherits.
fn with_variables(text: &str, relay: &ServerConfig) -> String {
    let filled = |part: &str| {
        let (before, name) = part.strip_suffix('}')?.rsplit_once("${")?;
        Some(before.to_owned() + relay.env.get(name)?)
    };
    text.replace("$${", "${").split_inclusive('}').map(|part| filled(part).unwrap_or_else(|| part.into())).collect()
}

/// The `relay`'s settings, changed so that it leads to `wanted` and no longer to `was`. Each value stays where it stood.
pub(crate) fn redirected(relay: &ServerConfig, was: &ServerConfig, wanted: &ServerConfig) -> ServerConfig {
    let headers = was.headers.iter().map(|(name, value)| (Some(value), wanted.headers.get(name)));
    let others = [(&was.url, &wanted.url), (&was.oauth.client_secret, &wanted.oauth.client_secret)];
    let mut relay = relay.clone();
    for (old, new) in headers.chain(others.map(|(old, new)| (old.as_ref(), new.as_ref()))) {
        let Some((old, new)) = old.zip(new).filter(|(old, new)| old != new) else { continue };
        // A variable may hold only what follows `Bearer`.
        let same_scheme = old.split_once(' ').zip(new.split_once(' ')).filter(|(old, new)| old.0 == new.0);
        let (old, new) = same_scheme.map_or((&**old, &**new), |(old, new)| (old.1, new.1));
        for text in relay.args.iter_mut().chain(relay.env.values_mut()).filter(|_| !old.is_empty()) {
            *text = text.replace(old, new);
        }
    }
    relay
}
