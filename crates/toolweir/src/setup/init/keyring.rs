//! Moves the tokens that a server's settings spell out into the keyring, and spells them out again.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use anyhow::{Error, Result};
use serde::Serialize;
use toml_edit::ser::ValueSerializer;
use toml_edit::{DocumentMut, Item, value};
use toolweir_clients::{FileFormat, ServerEntry};
use toolweir_inspect::hidden::visible;
use toolweir_inspect::secrets::splice;
use toolweir_policy::config::credentials;
use toolweir_policy::config::{Profiles, SecretConfig, ServerConfig};
use toolweir_policy::pins::launch::Launch;
use toolweir_policy::servers::catalog::ReviewStatus;
use toolweir_secrets::{self as secrets, keyring_get, keyring_set};
use toolweir_store::edits::table_at;
use toolweir_store::{EditError, Places, replace_file};

use super::client_config::{ClientConfig, read_and_parse};

use crate::terminal::out;

/// Settings in which each token has become a reference to one of their `secrets`.
struct SplitSettings {
    settings: ServerConfig,
    /// By the name of the secret, which is not among `secrets` yet.
    tokens: BTreeMap<String, PlainToken>,
}

struct PlainToken {
    value: String,
    /// The hosts that the server's profile says it is for. With these, the server goes on getting only a placeholder.
    hosts: Vec<String>,
}

pub fn has_tokens(settings: &ServerConfig) -> bool {
    !SplitSettings::of(settings, &Profiles::default()).tokens.is_empty()
}

/// Stores the tokens, and returns settings that name them.
pub fn store(server: &str, settings: &ServerConfig, profiles: &Profiles) -> Result<ServerConfig> {
    let SplitSettings { mut settings, tokens } = SplitSettings::of(settings, profiles);
    for (name, PlainToken { value, hosts }) in tokens {
        let mut key = format!("{server}.{name}");
        // Another config may have a server of this name, with another token.
        for number in 2.. {
            if keyring_get(&key).map_err(Error::msg)?.is_none_or(|kept| kept == value) {
                break;
            }
            key = format!("{server}.{name}.{number}");
        }
        keyring_set(&key, &value).map_err(Error::msg)?;
        settings.secrets.insert(name, SecretConfig { from: format!("keyring:{key}"), hosts, header: None });
    }
    Ok(settings)
}

impl SplitSettings {
    fn of(original: &ServerConfig, profiles: &Profiles) -> Self {
        let (mut settings, mut tokens) = (original.clone(), BTreeMap::new());
        let home = std::env::home_dir().unwrap_or_default();
        let applied = profiles.apply(original.clone(), &home);
        settings.env.retain(|name, value| {
            let is_token = !original.secrets.contains_key(name) && is_whole(&credentials::in_value(name, value), value);
            let hosts = applied.secrets.get(name).map(|secret| secret.hosts.clone()).unwrap_or_default();
            tokens.extend(is_token.then(|| (name.clone(), PlainToken { value: value.clone(), hosts })));
            !is_token
        });
        let all_text = texts(&mut original.clone()).map(|text| text.as_str()).collect::<String>();
        let mut extract = |place: &str, stem: String, text: &mut String, spans: Vec<Range<usize>>| {
            let stem = stem.to_ascii_uppercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
            let mut references = Vec::new();
            for span in spans.into_iter().filter(|span| !touches_variable(text, span)) {
                let is_free = |name: &String| {
                    let is_declared = original.env.contains_key(name) || original.secrets.contains_key(name);
                    !is_declared && !tokens.contains_key(name) && !all_text.contains(&format!("${{{name}"))
                };
                let mut names = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}_{number}")));
                let name = names.find(is_free).expect("the names have no end");
                references.push((span.clone(), format!("${{{name}}}")));
                tokens.insert(name, PlainToken { value: text[span].into(), hosts: applied.token_hosts(place) });
            }
            *text = splice(text, references).into();
        };
        for (position, spans) in credentials::in_arguments(&original.args).enumerate() {
            let flag = credentials::name_of(&original.args, position).0;
            let stem = Some(flag.trim_start_matches('-')).filter(|stem| !stem.is_empty()).unwrap_or("secret");
            extract(flag, format!("arg_{stem}"), &mut settings.args[position], spans);
        }
        let env = settings.env.iter_mut().map(|(name, text)| (name.as_str(), format!("{name}_secret"), text));
        let headers = settings.headers.iter_mut().map(|(name, text)| (name.as_str(), name.clone(), text));
        let url = settings.url.iter_mut().map(|text| ("", "url_secret".into(), text));
        let oauth =
            settings.oauth.client_secret.iter_mut().map(|text| ("client_secret", "oauth_client_secret".into(), text));
        for (name, stem, text) in env.chain(headers).chain(url).chain(oauth) {
            let spans = credentials::in_value(name, text);
            extract(name, stem, text, spans);
        }
        // What a profile takes for a path or a host is no token, whatever it looks like.
        if profiles.apply(settings.clone(), &home).sandbox != applied.sandbox {
            return Self { settings: original.clone(), tokens: BTreeMap::new() };
        }
        Self { settings, tokens }
    }
}

fn is_whole(spans: &[Range<usize>], text: &str) -> bool {
    spans.first().is_some_and(|span| span.len() == text.len())
}

/// Whether `span` is in or beside a `${NAME}`. A reference cannot stand inside another one, or after a dollar sign.
fn touches_variable(text: &str, span: &Range<usize>) -> bool {
    let before = &text[..span.start];
    before.ends_with('$') || before.rfind("${") > before.rfind('}') || text[span.clone()].contains("${")
}

/// Every text in which `${NAME}` may name a secret.
fn texts(settings: &mut ServerConfig) -> impl Iterator<Item = &mut String> {
    let tables = settings.env.values_mut().chain(settings.headers.values_mut());
    settings.args.iter_mut().chain(tables).chain(&mut settings.url).chain(&mut settings.oauth.client_secret)
}

/// `settings` as they would be written without `secrets`, with today's values. `entry` is a client's for that server.
pub fn with_secrets_filled_in(settings: &ServerConfig, entry: &ServerEntry) -> Result<ServerConfig> {
    let mut plain = ServerConfig { secrets: BTreeMap::new(), ..settings.clone() };
    for (name, secret) in &settings.secrets {
        let value = match secret.from.strip_prefix("env:") {
            Some(variable) => format!("${{{variable}}}"),
            None => secrets::read_secret_blocking(settings, name, secret)?.replace("${", "$${"),
        };
        let (reference, mut is_named) = (format!("${{{name}}}"), false);
        for text in texts(&mut plain).filter(|text| text.contains(&reference)) {
            (*text, is_named) = (text.replace(&reference, &value), true);
        }
        if plain.command.is_some() && (!is_named || entry.settings.env.contains_key(name)) {
            plain.env.insert(name.clone(), value);
        }
    }
    Ok(plain)
}

/// Moves the tokens that stand in Toolweir's own config. A server that was approved stays so.
pub fn clean_config(places: &Places) -> Result<()> {
    let catalog = places.catalog()?;
    for (name, old) in catalog.config.servers.iter().map(|(name, settings)| (name, settings.get_ref())) {
        if !has_tokens(old) {
            continue;
        }
        // A server that was approved without a profile gains none by this.
        let has_profile = catalog.servers[name].settings.builtin.is_some();
        let profiles = if has_profile { &catalog.config.profiles } else { &Profiles::off() };
        let new = store(name, old, profiles)?;
        places.change_config(|config| rewrite(config, name, old, &new))?;
        let is_approved = catalog.servers[name].status == ReviewStatus::Approved;
        places.change_lock(|lock| {
            if let Some(pins) = lock.servers.get_mut(name).filter(|_| is_approved) {
                Rc::make_mut(pins).launch = Launch::of(&profiles.apply(new, &places.home));
            }
        })?;
        out!("Moved the tokens of `{}` from the config into the keyring.", visible(name));
    }
    Ok(())
}

/// Writes `new` over a server's settings. It changes only the values that differ, so that comments stay.
fn rewrite(config: &mut DocumentMut, server: &str, old: &ServerConfig, new: &ServerConfig) -> Result<(), EditError> {
    let mut set = |table: &[&str], key: &str, item: Option<Item>| {
        let table = table_at(config, &[&["servers", server], table].concat())?;
        match item {
            Some(item) => *table.entry(key).or_insert(Item::None) = item,
            None => _ = table.remove(key),
        }
        Ok::<_, EditError>(())
    };
    for (table, old, new) in [("env", &old.env, &new.env), ("headers", &old.headers, &new.headers)] {
        for (name, _) in old.iter().filter(|(name, text)| new.get(*name) != Some(text)) {
            set(&[table], name, new.get(name).map(value))?;
        }
    }
    if old.url != new.url {
        set(&[], "url", new.url.as_ref().map(value))?;
    }
    if old.oauth != new.oauth {
        set(&["oauth"], "client_secret", new.oauth.client_secret.as_ref().map(value))?;
    }
    for (name, secret) in new.secrets.iter().filter(|(name, _)| !old.secrets.contains_key(*name)) {
        let secret = secret.serialize(ValueSerializer::new())?;
        set(&["secrets"], name, Some(value(secret)))?;
    }
    if let Some(args) = table_at(config, &["servers", server])?.get_mut("args").and_then(Item::as_array_mut) {
        for (position, argument) in
            new.args.iter().enumerate().filter(|(position, argument)| old.args[*position] != **argument)
        {
            args.replace(position, argument);
        }
    }
    Ok(())
}

/// Puts the guarded entries of a client's file into the copies of it that the client has made, where those have tokens.
pub fn clean_copies(places: &Places, found: &ClientConfig) -> Result<()> {
    let mut live = read_and_parse(&found.file.path)?.1;
    let guarded: Vec<_> = found.entries_in(&live).into_iter().filter(ServerEntry::is_guarded).collect();
    for copy in found.file.copies(&places.home) {
        let Ok((Some(text), mut content)) = read_and_parse(&copy) else { continue };
        let entries = found.entries_in(&content);
        let with_tokens = entries.iter().filter(|entry| !entry.is_guarded() && has_tokens(&entry.settings));
        for entry in with_tokens.filter(|entry| guarded.iter().any(|guarded| guarded.keys == entry.keys)) {
            *entry.value_in(&mut content) = entry.value_in(&mut live).clone();
        }
        let cleaned = FileFormat::of(&copy).rewrite(&text, &content).map_err(Error::msg)?;
        if cleaned != text {
            replace_file(&copy, cleaned.as_bytes())?;
        }
    }
    Ok(())
}
