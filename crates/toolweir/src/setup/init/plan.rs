//! What `init` would do, as it is shown before the question.

use anyhow::Result;
use serde_json::{Value, json};
use toolweir_admin::text::count;
use toolweir_clients::ServerEntry;
use toolweir_inspect::hidden::{visible, visible_json};
use toolweir_policy::pins::launch::Launch;

use super::client_config::ClientConfig;
use super::keyring;
use crate::terminal::{bold, dim, out, warn};

/// `outdated` has, for each file, what would be brought up to date.
pub fn show(files: &[ClientConfig], outdated: &[Vec<String>]) -> Result<()> {
    for (found, outdated) in files.iter().zip(outdated) {
        if found.entries.iter().all(ServerEntry::is_guarded) && outdated.is_empty() {
            continue;
        }
        out!("{}  {}", bold(found.file.client.name), dim(visible(&found.file.path.to_string_lossy())));
        for entry in found.to_guard() {
            let relay = if entry.relay.is_some() { ", directly and no longer through mcp-remote" } else { "" };
            let launch = Launch::of(&entry.settings).line() + relay;
            out!("  {}{}  {}", visible(entry.name()), if entry.is_off { " (off)" } else { "" }, dim(visible(&launch)));
        }
        for (entry, why) in found.left_alone() {
            out!("  {} {} {}.", visible(entry.name()), warn("is left alone, and so bypasses Toolweir:"), visible(&why));
        }
        for line in outdated {
            out!("  To update: {}", visible(line));
        }
        if found.shared.is_some() && found.to_guard().next().is_some() {
            out!("  Git tracks this file, so these go into the project's own toolweir.toml. Commit that and its lock.");
            if found.to_guard().any(|entry| keyring::has_tokens(&entry.settings)) {
                out!(
                    "  A plain-text token in this file goes there too. Replace it with ${{VARIABLE}} before you commit."
                );
            }
        }
    }
    match (
        files.iter().flat_map(ClientConfig::to_guard).count(),
        files.iter().flat_map(ClientConfig::left_alone).count(),
    ) {
        (0, 0) => out!(
            "Toolweir found no server that a client still starts directly. To add one: toolweir add NAME -- COMMAND"
        ),
        (total, 0) => out!("Found {} to guard.", count(total, "server")),
        (total, left) => out!("Found {} to guard, and {left} left alone.", count(total, "server")),
    }
    Ok(())
}

pub fn show_as_json(files: &[ClientConfig]) -> Result<()> {
    let describe = |found: &ClientConfig, entry: &ServerEntry| {
        let mut server = json!({
            "name": entry.name(), "client": found.file.client.name, "file": found.file.path.to_string_lossy(),
            "off": entry.is_off, "remote": entry.settings.url.is_some(),
        });
        if let Some(why) = &entry.obstacle {
            server["reason"] = why.to_string().into();
        }
        server
    };
    let unguarded = files.iter().flat_map(|found| {
        found.entries.iter().filter(|entry| !entry.is_guarded()).map(move |entry| describe(found, entry))
    });
    let (servers, left_alone): (Vec<Value>, _) = unguarded.partition(|server| server["reason"].is_null());
    let mut plan = json!({"servers": servers});
    if !left_alone.is_empty() {
        plan["left_alone"] = left_alone.into();
    }
    out!("{}", visible_json(&plan.to_string()));
    Ok(())
}
