//! Pins what a server is made of, its packages or its own file, and then lists it.

use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::Result;
use toolweir_gateway::{Survey, survey};
use toolweir_inspect::hidden::visible;
use toolweir_policy::catalog::Server;
use toolweir_policy::lock::Pins;
use toolweir_policy::package::PackagePin;
use toolweir_sandbox::{Host, LaunchError, packages};

use super::{Mode, Occasion, Reviewer};
use crate::terminal::{bad, bold, count, good, out, progress, warn};

impl Reviewer<'_> {
    /// The server with the pins under which it was tried, and what it offered.
    pub(super) async fn examine(&self, server: &Rc<Server>) -> (Rc<Server>, Survey) {
        let resolves =
            |is_current: bool| self.mode != Mode::Check && (!is_current || self.occasion == Occasion::Update);
        match pinned_code(&self.host, server, resolves).await {
            Ok(pins) => {
                let candidate = Rc::new(server.with_pins(pins));
                progress(&server.name, "starting it and reading its lists");
                let survey = survey(&self.host, &candidate).await;
                (candidate, survey)
            }
            Err(error) => (server.clone(), Survey { offer: Err(error.into()), events: Vec::new() }),
        }
    }
}

/// The server's pins with those of its packages or its own file. `resolves` is told whether the packages' pin is current.
pub async fn pinned_code(host: &Host, server: &Server, resolves: impl Fn(bool) -> bool) -> Result<Pins, LaunchError> {
    let (settings, mut pins) = (&server.settings, (*server.pins).clone());
    let Some(request) = packages::request(settings)? else {
        pins.package = None;
        if settings.command.is_some() {
            pins.program.extend(host.program_digest(settings)?);
        }
        return Ok(pins);
    };
    if resolves(pins.package.as_ref().is_some_and(|pin| request.is_met_by(pin))) {
        progress(&server.name, "resolving and installing its packages");
        pins.package = Some(packages::resolve(host, settings, &request).await?);
    }
    pins.program.clear();
    Ok(pins)
}

/// Returns whether a pin that exists would move.
pub fn show_changes(server: &Server, candidate: &Server) -> Result<bool> {
    let (name, old) = (bold(visible(&server.name)), &server.pins.package);
    let Some(new) = candidate.pins.package.as_ref().filter(|new| old.as_ref() != Some(new)) else { return Ok(false) };
    let (before, after) = (old.as_ref().map(PackagePin::versions).unwrap_or_default(), new.versions());
    if old.is_none() {
        let own = packages::request(&server.settings)?.map(|request| request.name()).unwrap_or_default();
        let version = after.get(&own).map(|versions| versions.join(", ")).unwrap_or_default();
        out!(
            "{name}: {}, with {} locked by hash.",
            visible(&format!("{own} {version}")),
            count(after.len(), "package")
        );
    } else {
        out!("{name}: its packages would change:");
        for package in before
            .keys()
            .chain(after.keys())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .filter(|package| before.get(*package) != after.get(*package))
        {
            let text = |versions: Option<&Vec<String>>| {
                versions.map_or("(none)".into(), |versions| visible(&versions.join(", ")).into_owned())
            };
            out!("  {}: {} -> {}", visible(package), bad(text(before.get(package))), good(text(after.get(package))));
        }
        if before == after {
            out!("  {} the versions are the same, but their files or hashes are not.", warn("note:"));
        }
    }
    let unapproved: Vec<_> = new
        .with_install_scripts()
        .into_iter()
        .filter(|package| !server.settings.install_scripts.contains(package))
        .collect();
    if !unapproved.is_empty() {
        out!(
            "  {} the install scripts of {} were not run. If the server needs one, name it in `install_scripts`.",
            warn("note:"),
            visible(&unapproved.join(", "))
        );
    }
    Ok(old.is_some())
}
