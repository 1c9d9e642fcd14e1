//! The first step of a review: the command, variables and grants that a server would be started with.

use std::rc::Rc;

use serde_json::json;
use toolweir_packages as packages;
use toolweir_policy::config::container::Container;
use toolweir_policy::config::package::PackageRequest;
use toolweir_policy::pins::launch::Launch;
use toolweir_policy::pins::lock::Pins;
use toolweir_policy::proposal::{Basis, GrantAnswer, Proposal, named_by_entry};
use toolweir_policy::servers::catalog::{Catalog, ReviewStatus, Server};
use toolweir_sandbox::Isolation;
use toolweir_secrets::read_secret_blocking;
use toolweir_store::Places;
use toolweir_wire::Digest;

use super::reviewer::Reviewer;
use crate::AdminError;
use crate::config::find_server;
use crate::grants::add_to_config;
use crate::status::{Coverage, describe_protection, exposed_secrets};

#[must_use]
pub enum LaunchCheck {
    /// It is as the user approved it before.
    Approved(ApprovedLaunch),
    Unapproved(UnapprovedLaunch),
}

/// A launch that is new or has changed, with what the user should know before they approve it.
pub struct UnapprovedLaunch {
    pub server: Rc<Server>,
    /// Why it needs an approval, as a sentence without a full stop.
    pub title: String,
    pub notes: Vec<String>,
    /// Dangers, which no unattended review accepts unless it is told to.
    pub flags: Vec<String>,
    /// What its settings name and its sandbox would keep from it.
    pub proposals: Vec<Proposal>,
    /// A project's file has a say in where its packages come from.
    pub has_project_registry: bool,
}

/// A server that the user has agreed to start. Nothing is pinned yet.
pub struct ApprovedLaunch {
    server: Rc<Server>,
    /// What its starts have brought up so far.
    pub(super) settled: Vec<Proposal>,
    /// How often the user has answered those.
    pub(super) rounds: usize,
    /// The pins of its code from an earlier start in this review, which spare the next one a look-up.
    pub(super) tried_code: Option<Rc<Pins>>,
    /// The user has let a package of its be built from source.
    pub(super) may_build: bool,
    /// Its start is awaited in full, even after its sandbox has refused a host.
    pub(super) is_awaited: bool,
    /// The project folder that the user has let it use.
    pub(super) project: Option<String>,
}

impl Reviewer {
    pub async fn check_launch(&self, server: &Rc<Server>) -> LaunchCheck {
        let (settings, is_new) = (&server.settings, server.status == ReviewStatus::Unreviewed);
        let changed_program = self.machine.check_program(server).err().filter(|error| error.needs_review());
        let (registry_note, registry_flag) = self.project_registry(server).unzip();
        let title = match (server.status, &changed_program, &registry_note) {
            (ReviewStatus::Unreviewed, ..) => "This server is new".into(),
            (ReviewStatus::LaunchChanged, ..) => {
                "Its command, variables or access have changed since you approved it".into()
            }
            (ReviewStatus::Approved, Some(error), _) => format!("It cannot start as approved: {error}"),
            (ReviewStatus::Approved, None, Some(_)) => "Its code would come from a new source".into(),
            (ReviewStatus::Approved, None, None) => {
                return LaunchCheck::Approved(ApprovedLaunch::new(server.clone()));
            }
        };

        let isolation = self.machine.isolation(settings).await.ok().filter(|_| settings.command.is_some());
        let is_sandboxed = matches!(isolation, Some(Isolation::Sandbox(_)));
        let mut notes = Vec::new();
        if changed_program.is_some() && !is_new {
            notes.push(
                "Its program is not the file that you approved. It has changed, or is new on this platform.".into(),
            );
        }
        let has_project_registry = registry_note.is_some();
        notes.extend(registry_note);
        let is_package = PackageRequest::read(settings).is_some_and(|request| request.is_ok());
        let coverage = settings.command.as_ref().map(|_| Coverage::of(&self.machine, settings, None));
        // A package's hashes are known only once it has been looked up.
        notes.extend(coverage.filter(|coverage| !(is_package && coverage.is_empty())).map(|it| it.to_string()));
        notes.extend(exposed_secrets(settings, isolation));
        notes.extend(isolation.filter(|_| !is_sandboxed).map(describe_protection));

        let weaknesses = Container::read(settings).into_iter().flat_map(|container| container.weaknesses);
        let launch = Launch::of(settings);
        let changed = launch.beyond(&server.pins.launch);
        LaunchCheck::Unapproved(UnapprovedLaunch {
            server: server.clone(),
            title,
            notes,
            has_project_registry,
            flags: weaknesses.chain(registry_flag.flatten()).collect(),
            proposals: self.named_by_entry(server, &|field| changed.iter().any(|changed| changed.field == field)),
        })
    }

    pub(super) fn named_by_entry(&self, server: &Server, is_new: &dyn Fn(&str) -> bool) -> Vec<Proposal> {
        let settings = &server.settings;
        let variable = |name: &str| match settings.secrets.get(name) {
            // A connection string may be kept in the keyring whole. A secret with hosts is a token.
            Some(secret) if secret.hosts.is_empty() => read_secret_blocking(settings, name, secret).ok(),
            Some(_) => None,
            None => std::env::var(name).ok(),
        };
        self.machine.surroundings(settings).map_or_else(Vec::new, |around| named_by_entry(&around, &variable, is_new))
    }

    /// A note on what a project's `.npmrc` would newly decide about the server's packages, and a flag if that is risky.
    fn project_registry(&self, server: &Server) -> Option<(String, Option<String>)> {
        let request = PackageRequest::read(&server.settings)?.ok().filter(|_| self.looks_up_packages(server))?;
        let (project, variables) = packages::project_settings(&self.machine, &server.settings, &request)?;
        let earlier = server.pins.package.as_ref().map(|pin| pin.origin().project);
        if earlier == Some(Some(project.digest())) {
            return None;
        }
        let (file, hosts) = (project.file.display(), Vec::from_iter(project.hosts()).join(", "));
        let source = if hosts.is_empty() { String::new() } else { format!(", which names {hosts}") };
        // The working directory may be a stranger's repository, unless the config itself is that project's.
        let is_own = project.file.parent().is_some_and(|folder| self.places.config.starts_with(folder));
        let flag = match (variables.is_empty(), earlier) {
            (false, _) => {
                Some(format!("{file} sends your variables {} to a registry.", Vec::from_iter(variables).join(", ")))
            }
            (true, Some(_)) if !hosts.is_empty() => Some(format!("{file} moves its packages to {hosts}.")),
            _ => None,
        };
        Some((format!("Its packages are looked up with the settings in {file}{source}."), flag.filter(|_| !is_own)))
    }
}

impl UnapprovedLaunch {
    /// Stands for all that the user is shown. A caller that asks in one request and gets the answer in another compares
    /// this, so that a yes cannot start something else.
    pub fn digest(&self, reviewer: &Reviewer) -> Digest {
        let Server { name, settings, .. } = &*self.server;
        let program = reviewer.machine.program_digest(settings).ok();
        let proposals = Vec::from_iter(self.proposals.iter().map(|proposal| proposal.describe(settings)));
        let shown = json!([name, Launch::of(settings), program, self.notes, self.flags, proposals]);
        Digest::of(&[shown.to_string().as_bytes()])
    }

    /// Whether it is a new server with nothing dangerous about it, so that one yes can start it with others.
    pub fn is_routine(&self) -> bool {
        let Server { settings, status, .. } = &*self.server;
        *status == ReviewStatus::Unreviewed
            && self.flags.is_empty()
            && !settings.sandbox.danger_unconfined
            && !settings.danger_unpinned
    }

    /// Takes the user's yes, and their answer to each proposal. A missing answer is a no.
    pub fn approve(self, places: &Places, answers: &[GrantAnswer]) -> Result<ApprovedLaunch, AdminError> {
        let mut launch = ApprovedLaunch::new(self.server);
        launch.grant(places, &self.proposals, answers)?;
        Ok(launch)
    }
}

impl ApprovedLaunch {
    fn new(server: Rc<Server>) -> Self {
        Self {
            server,
            settled: Vec::new(),
            rounds: 0,
            tried_code: None,
            may_build: false,
            is_awaited: false,
            project: None,
        }
    }

    pub fn server(&self) -> &Rc<Server> {
        &self.server
    }

    /// Adds to the config what `answers` grant, if anything, and reads the server's settings again. It fails if they
    /// were changed while the user was thinking, since that change would be started and approved unseen.
    pub(super) fn grant(
        &mut self,
        places: &Places,
        proposals: &[Proposal],
        answers: &[GrantAnswer],
    ) -> Result<bool, AdminError> {
        let mut grants = Vec::new();
        for (proposal, answer) in proposals.iter().zip(answers) {
            let Some(grant) = proposal.granted_by(*answer) else { continue };
            grants.push(grant);
            self.may_build |= proposal.basis == Basis::Build;
            self.project = proposal.project.clone().or(self.project.take());
        }
        if grants.is_empty() {
            return Ok(false);
        }
        if !has_same_launch(&places.catalog()?, &self.server) {
            return Err(AdminError::OutdatedReview(vec![self.server.name.clone()]));
        }
        add_to_config(places, &self.server, &grants)?;
        self.server = find_server(&places.catalog()?, &self.server.name)?.clone();
        Ok(true)
    }
}

/// Whether `catalog` starts the server exactly as it was shown to the user.
pub(super) fn has_same_launch(catalog: &Catalog, shown: &Server) -> bool {
    catalog.servers.get(&shown.name).is_some_and(|now| Launch::of(&now.settings) == Launch::of(&shown.settings))
}
