//! Pins what a server is made of, its packages or its own file, and then lists it.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use futures_util::{StreamExt, stream};
use toolweir_gateway::{StartError, Survey, survey};
use toolweir_inspect::hidden::visible;
use toolweir_packages as packages;
use toolweir_packages::Trust;
use toolweir_policy::config::ServerConfig;
use toolweir_policy::config::package::PackageRequest;
use toolweir_policy::pins::lock::Pins;
use toolweir_policy::pins::package::PackagePin;
use toolweir_policy::servers::catalog::{ReviewStatus, Server};
use toolweir_sandbox::{Host, LaunchError, Scripts};

use super::{Mode, Occasion, Reviewer, SERVERS_AT_ONCE};
use crate::edit;
use crate::terminal::{bad, bold, confirm, count, good, out, progress, warn};

impl Reviewer<'_> {
    /// Examines several servers at once. Where the user allows a build, `servers` gets the changed settings.
    pub(super) async fn examine_all(&self, servers: &mut [Rc<Server>]) -> Result<Vec<(Rc<Server>, Survey)>> {
        // Every server is stopped again before the next question, so none runs while a person thinks.
        let mut examined: Vec<_> =
            stream::iter(&*servers).map(|server| self.examine(server)).buffered(SERVERS_AT_ONCE).collect().await;
        for (server, outcome) in servers.iter_mut().zip(&mut examined).filter(|_| self.mode == Mode::Interactive) {
            while let Err(StartError::Launch(LaunchError::NeedsBuild(packages))) = &outcome.1.offer
                && let Some(allowed) = self.ask_to_build(server, packages)?
            {
                *server = allowed;
                *outcome = self.examine(server).await;
            }
        }
        Ok(examined)
    }

    /// After a yes, the server as it then stands.
    fn ask_to_build(&self, server: &Server, packages: &[String]) -> Result<Option<Rc<Server>>> {
        out!(
            "{}: it needs {}, which must be built from source. A build runs that package's own code, in the sandbox and \
             without your files or logins.",
            bold(visible(&server.name)),
            visible(&packages.join(", "))
        );
        if !confirm("Build from source?")? {
            return Ok(None);
        }
        edit::extend_list(self.places, &["servers", &server.name], "install_scripts", &[], packages)?;
        Ok(self.places.catalog()?.servers.get(&server.name).cloned())
    }

    /// The server with the pins under which it was tried, and what it offered.
    pub(super) async fn examine(&self, server: &Rc<Server>) -> (Rc<Server>, Survey) {
        let pins = match self.mode {
            Mode::Check => Ok((*server.pins).clone()),
            _ => pinned_code(&self.host, server, self.resolves(server), Trust::Approved).await,
        };
        match pins {
            Ok(pins) => {
                let candidate = Rc::new(server.with_pins(pins));
                progress(&server.name, "starting it and reading its lists");
                let survey = survey(&self.host, &candidate).await;
                (candidate, survey)
            }
            Err(error) => (server.clone(), Survey { offer: Err(error.into()), events: Vec::new() }),
        }
    }

    /// Whether its packages are to be looked up: at an update, or if they were pinned for another request or registry.
    pub(super) fn resolves(&self, server: &Server) -> bool {
        let is_current = |request: PackageRequest| {
            let pin = server.pins.package.as_ref().filter(|pin| request.is_met_by(pin));
            pin.is_some_and(|pin| pin.origin().entry == request.settings_digest(&server.settings))
        };
        self.occasion == Occasion::Update
            || !PackageRequest::read(&server.settings).and_then(Result::ok).is_some_and(is_current)
    }
}

/// The server's pins with those of its packages, its own file and its scripts.
pub async fn pinned_code(host: &Host, server: &Server, resolves: bool, trust: Trust) -> Result<Pins, LaunchError> {
    let (settings, mut pins) = (&server.settings, (*server.pins).clone());
    let mut files = Vec::from_iter(Scripts::of(settings).pin()?);
    match packages::request(settings)? {
        Some(request) if resolves => {
            progress(&server.name, "resolving and installing its packages");
            let earlier = server.pins.package.as_ref();
            pins.package = Some(Box::pin(packages::resolve(host, settings, &request, earlier, trust)).await?);
        }
        Some(_) => {}
        None => {
            pins.package = None;
            files.extend(settings.command.as_ref().map(|_| host.program_digest(settings)).transpose()?.flatten());
        }
    }
    // Of the earlier digests, only a binary's on other platforms still mean something.
    let kind = |key: &str| (Scripts::is_key(key), key.contains('-'));
    pins.program.retain(|key, _| files.iter().any(|(new, _)| kind(new) == kind(key)));
    pins.program.extend(files);
    Ok(pins)
}

/// Which of a local server's code its pins cover.
pub struct Coverage {
    packages: usize,
    files: Vec<PathBuf>,
}

impl Coverage {
    /// What `pins` cover. Without them, what a review would pin of the server's files.
    pub fn of(host: &Host, settings: &ServerConfig, pins: Option<&Pins>) -> Self {
        let has = |is_script| pins.is_none_or(|pins| pins.program.keys().any(|key| Scripts::is_key(key) == is_script));
        let own = PackageRequest::read(settings).is_none().then(|| host.program_file(settings)).flatten();
        let mut files = Vec::from_iter(own.filter(|file| has(false) && !Scripts::is_wrapper(file)));
        let scripts = if has(true) { Scripts::of(settings).files } else { Vec::new() };
        let own = files.first().cloned();
        files.extend(
            scripts.into_iter().filter(|script| script.canonicalize().ok() != own && Some(script) != own.as_ref()),
        );
        Self { packages: pins.and_then(|pins| pins.package.as_ref()).map_or(0, |pin| pin.versions().len()), files }
    }

    pub fn is_empty(&self) -> bool {
        self.packages == 0 && self.files.is_empty()
    }
}

impl Display for Coverage {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 3;
        let mut files: Vec<_> = self.files.iter().take(SHOWN).map(|file| file.display().to_string()).collect();
        files.extend((self.files.len() > SHOWN).then(|| count(self.files.len() - SHOWN, "more file")));
        let packages = (self.packages > 0).then(|| format!("{} locked by hash", count(self.packages, "package")));
        let files = (!files.is_empty())
            .then(|| format!("a change to {} holds it; any other file that it loads is not pinned", files.join(", ")));
        match self.is_empty() {
            true => out.write_str("its code is not pinned, so a change to that code runs unreviewed"),
            false => out.write_str(&packages.into_iter().chain(files).collect::<Vec<_>>().join("; ")),
        }
    }
}

/// Returns whether a pin that exists would move.
pub fn show_changes(server: &Server, candidate: &Server) -> Result<bool> {
    let (name, old) = (bold(visible(&server.name)), &server.pins.package);
    let has_scripts = |server: &Server| server.pins.program.keys().any(|key| Scripts::is_key(key));
    if server.status == ReviewStatus::Approved && has_scripts(candidate) && !has_scripts(server) {
        let coverage = Coverage { packages: 0, files: Scripts::of(&server.settings).files };
        out!("{name}: from now on, {}.", visible(&coverage.to_string()));
    }
    let Some(new) = candidate.pins.package.as_ref().filter(|new| old.as_ref() != Some(new)) else { return Ok(false) };
    let (before, after) = (old.as_ref().map(PackagePin::versions).unwrap_or_default(), new.versions());
    if old.is_none() {
        let own = packages::request(&server.settings)?.map(|request| request.name()).unwrap_or_default();
        // The request may name a program, and not the package that has it.
        let roots = new.tree.json().get("").get("dependencies");
        let root = roots.members().find_map(|(name, _)| name.as_str().map(String::from));
        let own = root.filter(|_| !after.contains_key(&own)).unwrap_or(own);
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
            let (was, now) = (before.get(package), after.get(package));
            match was.zip(now).filter(|(was, now)| now.iter().all(|version| was.contains(version))) {
                // A tree may hold several versions, for other platforms or other dependents.
                Some(_) => out!("  {}: keeps only {}, of {}", visible(package), text(now), text(was)),
                None => out!("  {}: {} -> {}", visible(package), bad(text(was)), good(text(now))),
            }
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
