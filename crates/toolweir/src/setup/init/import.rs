//! Puts a client's entry into Toolweir's config.

use anyhow::Result;
use serde::Serialize;
use toml_edit::ser::ValueSerializer;
use toolweir_admin::config::add_server;
use toolweir_clients::ServerEntry;
use toolweir_policy::config::{Config, OauthConfig, ServerConfig};
use toolweir_store::edits::table_at;
use toolweir_store::{Places, StoreError};

use super::keyring;

/// Adds the entry's server to the config, and returns its name there. A server that two clients both have is added once.
/// A different server of the same name gets a suffix.
pub fn import(places: &Places, client: &str, entry: &ServerEntry, uses_keyring: bool) -> Result<String> {
    let config = match places.read_config() {
        Err(StoreError::NoConfig(_)) => Config::default(),
        config => config?,
    };
    let is_namesake =
        |name: &str| name.strip_prefix(entry.name()).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'));
    let mut servers = config.servers.iter().map(|(name, settings)| (name, settings.get_ref()));
    if let Some((name, known)) = servers.find(|(name, known)| is_namesake(name) && is_same(known, entry)) {
        if known.oauth == OauthConfig::default() && entry.settings.oauth != known.oauth {
            set_oauth(places, name, &entry.settings.oauth)?;
        }
        return Ok(name.clone());
    }
    let place = entry
        .project
        .as_deref()
        .and_then(|project| project.file_name())
        .map_or(client.into(), |name| name.to_string_lossy());
    let numbered = (2..).map(|number| format!("{}-{number}", entry.name()));
    let mut names = [entry.name().into(), format!("{}-{place}", entry.name())].into_iter().chain(numbered);
    let name = names.find(|name| !config.servers.contains_key(name)).expect("the names have no end");
    let settings =
        if uses_keyring { keyring::store(&name, &entry.settings, &config.profiles)? } else { entry.settings.clone() };
    add_server(places, &name, &settings)?;
    Ok(name)
}

fn is_same(known: &ServerConfig, entry: &ServerEntry) -> bool {
    let own = &entry.settings;
    let signs_in_alike =
        |known: &OauthConfig| [known, &own.oauth].contains(&&OauthConfig::default()) || *known == own.oauth;
    // The keyring comes last, since reading it can raise a dialog.
    (&known.command, &known.cwd, known.args.len()) == (&own.command, &own.cwd, own.args.len())
        && keyring::with_secrets_filled_in(known, entry)
            .is_ok_and(|known| entry.starts(&known) && signs_in_alike(&known.oauth))
}

pub fn set_oauth(places: &Places, server: &str, oauth: &OauthConfig) -> Result<()> {
    let oauth = toml_edit::value(oauth.serialize(ValueSerializer::new())?);
    Ok(places
        .change_config(|config| table_at(config, &["servers", server]).map(|table| _ = table.insert("oauth", oauth)))?)
}
