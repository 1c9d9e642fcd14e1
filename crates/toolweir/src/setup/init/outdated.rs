//! What entries and hooks that start Toolweir already may lack. `doctor` reports it, and `init` adds it.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;
use toolweir_clients::{ClientApp, ServerEntry};
use toolweir_policy::config::OauthConfig;
use toolweir_store::Places;

use super::backups::Backup;
use super::client_config::{ClientConfig, configured_settings, read_and_parse};
use super::undo;
use crate::setup::client_command;

/// A sentence for each thing in this file, or in its client's hooks, that is not up to date.
pub fn describe(places: &Places, found: &ClientConfig) -> Vec<String> {
    let (client, mut content, mut lines) = (found.file.client, found.content.clone(), Vec::new());
    for entry in found.gateways() {
        let (name, before) = (entry.name(), entry.value_in(&mut content).clone());
        match client.renew(&mut content, entry).first() {
            Some(key) => lines.push(format!("{name} has `{key}` beside a command, which stops Codex from starting.")),
            None if *entry.value_in(&mut content) != before => {
                lines.push(format!("{name} does not pass on the variables that Toolweir needs, such as those for a proxy or a moved folder."));
            }
            None => {}
        }
    }
    let lost = lost_sign_ins(places, found).unwrap_or_default();
    lines.extend(lost.iter().map(|lost| format!("{} had sign-in settings that are not in the config.", lost.server)));
    let settings = found.file.hook_file(&places.home).and_then(|file| read_and_parse(&file).ok()).unwrap_or_default().1;
    if client.hook_command(&settings).is_some() {
        let mut renewed = settings.clone();
        if set_hooks(places, client, &found.entries, &mut renewed).is_ok() && renewed != settings {
            lines.push("Its hooks are out of date, so a built-in tool may run unchecked.".into());
        }
    }
    lines
}

/// Adds the hooks or brings them up to date. `entries` are the client's, which the hooks must share a state with.
pub fn set_hooks(places: &Places, client: &ClientApp, entries: &[ServerEntry], settings: &mut Value) -> Result<()> {
    let quoted = |words: &[String]| shlex::try_join(words.iter().map(String::as_str)).context("a path holds a NUL");
    let mut command = match client.hook_command(settings).filter(|command| !names_missing_program(command)) {
        Some(command) => command.to_owned(),
        None => quoted(&client_command(places, &["hook", client.name])?)?,
    };
    let mut states =
        entries.iter().filter(|entry| entry.is_guarded()).filter_map(|entry| entry.settings.env.get("TOOLWEIR_STATE"));
    if let Some(state) = states.find(|state| state.starts_with('/') && !command.contains("TOOLWEIR_STATE")) {
        command = format!("env {} {command}", quoted(&[format!("TOOLWEIR_STATE={state}")])?);
    }
    client.set_hooks(settings, &command);
    Ok(())
}

fn names_missing_program(command: &str) -> bool {
    let words = shlex::split(command).unwrap_or_default();
    words.windows(2).any(|pair| pair[1] == "hook" && pair[0].starts_with('/') && !Path::new(&pair[0]).exists())
}

pub struct LostSignIn {
    pub config: Places,
    pub server: String,
    pub oauth: OauthConfig,
}

/// Sign-in settings that only the backup still has.
pub fn lost_sign_ins(places: &Places, found: &ClientConfig) -> Result<Vec<LostSignIn>> {
    let backup = Backup::of(places, &found.file.path)?;
    if backup.client.is_some() || !backup.file.exists() {
        return Ok(Vec::new());
    }
    let text = undo::original_text(&backup, Some(found.text.clone()))?.unwrap_or_default();
    let mut lost = Vec::new();
    for original in ClientConfig::of_text(places, &found.file.path, found.file.client, text)?.entries {
        let Some(entry) = found.gateways().find(|entry| entry.keys == original.keys) else { continue };
        let (server, config) = found.served_by(places, entry)?;
        let lacks_them = configured_settings(&config, server)?
            .is_some_and(|now| now.url == original.settings.url && now.oauth == OauthConfig::default());
        if lacks_them && original.settings.oauth != OauthConfig::default() {
            lost.push(LostSignIn { config, server: server.into(), oauth: original.settings.oauth });
        }
    }
    Ok(lost)
}
