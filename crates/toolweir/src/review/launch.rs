//! Everything that is settled before a server first runs.

use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use toolweir_inspect::hidden::visible;
use toolweir_packages as packages;
use toolweir_policy::config::ServerConfig;
use toolweir_policy::config::container::Container;
use toolweir_policy::config::package::PackageRequest;
use toolweir_policy::hosts;
use toolweir_policy::servers::catalog::{ReviewStatus, Server};
use toolweir_sandbox::Protection;

use super::supply::Coverage;
use super::{Mode, Occasion, Reviewer, show};
use crate::edit;
use crate::setup::doctor;
use crate::terminal::{bad, confirm, dim, out, warn};

/// What to know before a launch is approved.
pub struct Cautions {
    pub notes: Vec<String>,
    /// Each needs a yes of its own.
    pub weaknesses: Vec<String>,
    is_sandboxed: bool,
}

impl Reviewer<'_> {
    /// `None` for a launch that is approved as it stands.
    pub(super) async fn cautions(&self, server: &Server) -> Option<Cautions> {
        let has_new_program = self.host.check_program(server).is_err_and(|error| error.needs_review());
        let (project_note, project_weakness) = self.project_registry(server).unzip();
        if server.status == ReviewStatus::Approved && !has_new_program && project_note.is_none() {
            return None;
        }
        let protection =
            self.host.protection(&server.settings).await.ok().filter(|_| server.settings.command.is_some());
        let is_sandboxed = matches!(protection, Some(Protection::Sandbox(_)));
        let new_program = (has_new_program && server.status != ReviewStatus::Unreviewed).then(|| {
            "its program is not the file that was approved: it has changed, or is new on this platform".into()
        });
        let coverage = server.settings.command.as_ref().map(|_| Coverage::of(&self.host, &server.settings, None));
        let is_package = PackageRequest::read(&server.settings).is_some_and(|request| request.is_ok());
        let coverage =
            coverage.filter(|coverage| !(is_package && coverage.is_empty())).map(|coverage| coverage.to_string());
        let container = Container::read(&server.settings).into_iter().flat_map(|container| container.weaknesses);
        let notes = new_program
            .into_iter()
            .chain(project_note)
            .chain(coverage)
            .chain(doctor::secret_handling(&server.settings, protection));
        Some(Cautions {
            notes: notes.chain(protection.filter(|_| !is_sandboxed).map(doctor::describe)).collect(),
            weaknesses: container.chain(project_weakness.flatten()).collect(),
            is_sandboxed,
        })
    }

    /// What a project's `.npmrc` would newly decide about the server's packages, and why that needs a yes of its own.
    fn project_registry(&self, server: &Server) -> Option<(String, Option<String>)> {
        let request = PackageRequest::read(&server.settings)?.ok().filter(|_| self.resolves(server))?;
        let (project, variables) = packages::project_settings(&self.host, &server.settings, &request)?;
        let earlier = server.pins.package.as_ref().map(|pin| pin.origin().project);
        if earlier == Some(Some(project.digest())) {
            return None;
        }
        let (file, hosts) = (project.file.display(), Vec::from_iter(project.hosts()).join(", "));
        let source = if hosts.is_empty() { String::new() } else { format!(", which names {hosts}") };
        // The working directory may be a stranger's repository, unless the config itself is that project's.
        let is_own = project.file.parent().is_some_and(|folder| self.places.config.starts_with(folder));
        let weakness = match (variables.is_empty(), earlier) {
            (false, _) => {
                Some(format!("{file} sends your variables {} to a registry", Vec::from_iter(variables).join(", ")))
            }
            (true, Some(_)) if !hosts.is_empty() => Some(format!("{file} moves its packages to {hosts}")),
            _ => None,
        };
        Some((format!("its packages are looked up with the settings in {file}{source}"), weakness.filter(|_| !is_own)))
    }

    /// Listing a server runs it, so this comes first. Returns the server as it stands after any grant that the user added.
    pub(super) async fn approve_launch(&self, server: &Rc<Server>) -> Result<Option<Rc<Server>>> {
        let Some(Cautions { notes, weaknesses, is_sandboxed }) = self.cautions(server).await else {
            return Ok(Some(server.clone()));
        };
        show::launch(server)?;
        for note in &notes {
            out!("  {} {}", warn("note:"), visible(note));
        }
        for weakness in &weaknesses {
            out!("  {} {}", bad("FLAGGED"), visible(weakness));
        }
        let is_approved = match self.mode {
            Mode::Check => false,
            Mode::Unattended => weaknesses.is_empty() || self.answers.danger_accept_flagged,
            Mode::Interactive => {
                (self.occasion == Occasion::JustAdded && weaknesses.is_empty())
                    || confirm("Start it, to see what it offers?")?
            }
        };
        if !is_approved {
            return Ok(None);
        }
        Ok(Some(if server.status == ReviewStatus::Unreviewed && is_sandboxed {
            self.propose_grants(server)?
        } else {
            server.clone()
        }))
    }

    /// An argument that names a path is no grant of it: unattended, the proposals are only shown.
    fn propose_grants(&self, server: &Rc<Server>) -> Result<Rc<Server>> {
        for (key, grant) in proposals(&server.settings) {
            let verb = if key == "net" { "reach" } else { "read" };
            if self.mode != Mode::Interactive {
                out!(
                    "  {}",
                    dim(format!(
                        "Its settings name {}. If it should {verb} that, add it to its `sandbox.{key}`.",
                        visible(&grant)
                    ))
                );
            } else if confirm(&format!("Its settings name {}. Let it {verb} that?", visible(&grant)))? {
                let key = if key == "read" && confirm("And write there?")? { "write" } else { key };
                edit::extend_list(self.places, &["servers", &server.name, "sandbox"], key, &[], &[grant])?;
            }
        }
        Ok(self.places.catalog()?.servers.get(&server.name).unwrap_or(server).clone())
    }
}

/// The paths and hosts that an unknown server's arguments and variables name, and that it has no grant for.
fn proposals(settings: &ServerConfig) -> Vec<(&'static str, String)> {
    let arguments = settings.args.iter().map(|argument| {
        argument.split_once('=').filter(|_| argument.starts_with('-')).map_or(argument.as_str(), |(_, value)| value)
    });
    let values = arguments.chain(settings.env.values().map(String::as_str)).filter(|_| settings.builtin.is_none());
    let mut found: Vec<_> = values
        .filter_map(|value| {
            let expanded = toolweir_sandbox::expand(value).ok()?;
            if expanded.contains("://") {
                return hosts::of_address(&expanded)
                    .filter(|host| !settings.hosts().any(|known| known == host))
                    .map(|host| ("net", host));
            }
            let path = toolweir_sandbox::absolute(&expanded, &std::env::current_dir().ok()?);
            let is_granted = settings
                .sandbox
                .paths()
                .any(|grant| path.starts_with(toolweir_sandbox::absolute(grant, Path::new("/"))));
            let is_data = expanded.starts_with(['/', '~', '.'])
                && path.exists()
                && !toolweir_sandbox::is_source(&path)
                && path.parent().is_some();
            (is_data && !is_granted)
                .then(|| ("read", if value.starts_with('.') { path.display().to_string() } else { value.into() }))
        })
        .collect();
    found.dedup();
    found
}
