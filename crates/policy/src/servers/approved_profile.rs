//! Keeps an upgrade of Toolweir, with its new and longer profiles, from changing a server that the user has approved.

use std::path::Path;

use serde::Deserialize;

use super::catalog::{ReviewStatus, Server};
use crate::config::ServerConfig;
use crate::pins::launch::Launch;

/// The settings to use in place of `server`'s, if its built-in profile gives it more than was approved.
/// `written` is its table in the config.
pub(super) fn settings(written: &ServerConfig, server: &Server, home: &Path) -> Option<ServerConfig> {
    if server.status != ReviewStatus::LaunchChanged || !server.settings.has_built_in_profile() {
        return None;
    }
    let approved = &server.pins.launch;
    if !approved.0.contains_key("profile") {
        // It goes on without a profile until the user names one, or changes what is run.
        let launch = Launch::of(written);
        let runs_the_same = launch.beyond(approved).iter().all(|it| !["command", "args", "url"].contains(&it.field));
        return (written.profile.is_none() && runs_the_same).then(|| written.clone());
    }

    // The profile has gained a host. The server goes on without that, and the user is asked if it is ever needed.
    let hosts = Vec::<String>::deserialize(approved.0.get("sandbox.net")?).ok()?;
    if written.sandbox.net.is_some() || !hosts.iter().all(|host| server.settings.sandbox.hosts().contains(host)) {
        return None;
    }
    let mut narrowed = written.clone();
    narrowed.sandbox.net = Some(hosts);
    Some(server.config.profiles.apply(narrowed, home)).filter(|it| Launch::of(it).beyond(approved).is_empty())
}
