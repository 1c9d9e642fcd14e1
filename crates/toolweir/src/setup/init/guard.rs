//! Changes one client's file: its entries go through the gateway, and its hooks are set.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, anyhow};
use serde_json::Value;
use toolweir_clients::{AppId, FileFormat, ServerEntry};
use toolweir_inspect::hidden::visible;
use toolweir_store::Places;

use super::client_config::{ClientConfig, read_and_parse};
use super::{backups, import, keyring, outdated};
use crate::setup::client_command;
use crate::terminal::{out, warn};

/// What the user has agreed to beyond the import.
pub struct Extras {
    pub keyring: bool,
    pub prompts: bool,
    /// Well-known documentation sites may be read without a question.
    pub documentation: bool,
    pub hooks: Hooks,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Hooks {
    Leave,
    /// Bring them up to date where the client has them, and add none.
    Renew,
    Add,
}

/// Imports the file's servers and rewrites it. Returns the names of the servers that may be started for review.
pub fn guard_file(places: &Places, found: &ClientConfig, extras: &Extras) -> Result<Vec<String>> {
    let (client, mut content, mut names) = (found.file.client, found.content.clone(), Vec::new());
    let hook_file = found.file.hook_file(&places.home);
    let other_file = hook_file
        .as_deref()
        .filter(|path| (extras.hooks != Hooks::Leave || extras.prompts) && *path != found.file.path);
    let (settings_text, mut settings) = other_file.map(read_and_parse).transpose()?.unwrap_or_default();
    renew_entries(places, found, &mut content)?;
    let config = found.config(places)?;
    for entry in found.to_guard() {
        let name = import::import(&config, client.name, entry, extras.keyring && found.shared.is_none())?;
        point_at_gateway(places, found, entry, &name, &mut content)?;
        if extras.prompts {
            client.settle_prompts(&mut content, &mut settings, entry);
        }
        if entry.is_off || found.awaits_approval(places, entry) {
            out!(
                "{} was not started, since it is turned off or not yet trusted in its client. To use it, approve \
                 it with `{}`.",
                visible(&name),
                visible(&config.review_command())
            );
        } else {
            names.push(name);
        }
    }
    let entries = found.entries_in(&content);
    let hooks = if other_file.is_some() { &mut settings } else { &mut content };
    let (before, has_hooks) = (hooks.clone(), client.hook_command(hooks).is_some());
    let sets_hooks = hook_file.is_some() && (extras.hooks == Hooks::Add || (extras.hooks == Hooks::Renew && has_hooks));
    if sets_hooks {
        outdated::set_hooks(places, client, &entries, hooks)?;
    }
    let are_hooks_new = *hooks != before;
    if are_hooks_new && !places.config.exists() {
        places.change_config(|_| Ok(()))?;
    }
    let encrypts = extras.keyring && found.to_guard().any(|entry| keyring::has_tokens(&entry.settings));
    let write = |path: &Path, before: Option<String>, content: &Value| {
        let old = before.clone().unwrap_or_default();
        let after = FileFormat::of(path).rewrite(&old, content).map_err(|why| anyhow!("{}: {why}", path.display()))?;
        if after == old { Ok(()) } else { backups::replace(places, client, path, (before, after), encrypts) }
    };
    write(&found.file.path, Some(found.text.clone()), &content)?;
    if let Some(path) = other_file {
        write(path, settings_text, &settings)?;
    }
    if are_hooks_new {
        out!(
            "{} the hooks through which Toolweir sees what {}'s own tools read and fetch.{}",
            if has_hooks { "Updated" } else { "Added" },
            client.name,
            if client.id == AppId::Codex {
                " Codex runs them only once you have trusted them in its own review."
            } else {
                ""
            }
        );
    }
    if let Some(problem) = entries.iter().find_map(|entry| found.missing_program(entry)) {
        out!("{} {}", warn("warning:"), visible(&problem));
    }
    Ok(names)
}

fn renew_entries(places: &Places, found: &ClientConfig, content: &mut Value) -> Result<()> {
    for lost in outdated::lost_sign_ins(places, found)? {
        import::set_oauth(&lost.config, &lost.server, &lost.oauth)?;
        out!("Took the sign-in settings of `{}` from the backup.", visible(&lost.server));
    }
    for entry in found.gateways() {
        for key in found.file.client.renew(content, entry) {
            out!(
                "Removed `{key}` from `{}`. `toolweir init --undo` puts the direct entry back.",
                visible(entry.name())
            );
        }
    }
    Ok(())
}

fn point_at_gateway(
    places: &Places,
    found: &ClientConfig,
    entry: &ServerEntry,
    server: &str,
    content: &mut Value,
) -> Result<()> {
    let (client, mut env) = (found.file.client, BTreeMap::new());
    let line = if found.shared.is_some() {
        ["toolweir", "run", server, "--config", client.project_config()].map(String::from).into()
    } else {
        if ["TOOLWEIR_STATE", "XDG_STATE_HOME"].into_iter().any(|variable| std::env::var_os(variable).is_some()) {
            env.insert("TOOLWEIR_STATE".into(), places.state.display().to_string());
        }
        client_command(places, &["run", server])?
    };
    client.guard(content, entry, &line, env);
    Ok(())
}
