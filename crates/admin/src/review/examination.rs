//! The second step of a review: install the server, start it, and read what it offers.

use std::rc::Rc;

use futures_util::{StreamExt, stream};
use toolweir_gateway::{StartError, Survey, survey, survey_without_stalling};
use toolweir_inspect::definition::Neighbours;
use toolweir_packages::{PackageError, Trust, unbuilt_modules};
use toolweir_policy::config::package::{Ecosystem, PackageRequest};
use toolweir_policy::pins::lock::ListKind;
use toolweir_policy::pins::offer::Offer;
use toolweir_policy::proposal::{Basis, Grant, GrantAnswer, Proposal, Trial};
use toolweir_policy::servers::approval::Decider;
use toolweir_policy::servers::catalog::{Catalog, ReviewStatus, Server};
use toolweir_store::{FailedStart, Places};

use super::code::{CodeChanges, pin_code, skipped_scripts};
use super::failure::StartFailure;
use super::launch::{ApprovedLaunch, LaunchCheck};
use super::reviewer::{Reviewer, Step, servers_at_once};
use crate::AdminError;

/// How often one server may bring up new needs in a review, so that it cannot wear the user down.
const MOST_ROUNDS: usize = 4;

/// What one run of a server showed. The server has stopped again, so none runs while a person thinks. What is pinned in
/// the end is what was seen here, whatever the server says by then.
pub struct Examination {
    /// With the pins that the review began from.
    pub server: Rc<Server>,
    /// With the pins of the packages and the program that were tried.
    pub candidate: Rc<Server>,
    /// The grants that it seems to need. If it has [failed](Self::failure), these are the remedies.
    pub proposals: Vec<Proposal>,
    /// What else it seems to need. The user has said no to that, or has been asked enough.
    ungranted: Vec<Proposal>,
    /// The project folder that the user has let it use.
    pub(super) project: Option<String>,
    survey: Survey,
}

impl Reviewer {
    /// `on_step` hears of each slow step as it begins, with the server's name.
    pub async fn examine(&self, launch: &ApprovedLaunch, on_step: &dyn Fn(&str, Step)) -> Examination {
        let server = launch.server().clone();
        let pins = if self.decider == Decider::Nobody {
            Ok((*server.pins).clone())
        } else if let Some(pins) = &launch.tried_code {
            Ok((**pins).clone())
        } else {
            let look_up = self.looks_up_packages(&server).then_some(Trust::Approved);
            if look_up.is_some() && PackageRequest::read(&server.settings).is_some() {
                on_step(&server.name, Step::Installing);
            }
            pin_code(&self.machine, &server, look_up).await
        };
        let (candidate, survey) = match pins {
            Ok(pins) => {
                let candidate = Rc::new(server.with_pins(pins));
                on_step(&server.name, Step::Listing);
                // A person can mend a stall with one key. An approved server has started without that host before.
                let is_awaited = launch.is_awaited
                    || self.decider != Decider::Person
                    || server.status == ReviewStatus::Approved
                    || server.settings.start_timeout.is_some();
                let survey = match is_awaited {
                    true => survey(&self.machine, &candidate).await,
                    false => survey_without_stalling(&self.machine, &candidate).await,
                };
                (candidate, survey)
            }
            Err(error) => (
                server.clone(),
                Survey { offer: Err(error.into()), refused_hosts: Vec::new(), tried_paths: Vec::new() },
            ),
        };
        let project = launch.project.clone().filter(|_| self.decider == Decider::Person);
        let mut examination =
            Examination { server, candidate, proposals: Vec::new(), ungranted: Vec::new(), project, survey };
        if launch.rounds < MOST_ROUNDS {
            examination.proposals = self.propose(&examination, &launch.settled);
        }
        let mut ungranted = self.propose(&examination, &[]);
        ungranted.retain(|proposal| !examination.proposals.contains(proposal));
        examination.ungranted = ungranted;
        // A newer version that fails says nothing about the approved one.
        if self.decider != Decider::Nobody && !self.updates_packages {
            FailedStart::of(&self.places, &examination.server).set_cause(examination.cause_and_advice().as_deref());
        }
        examination
    }

    /// Examines several servers side by side, and keeps their order. A slow one holds up no other.
    pub async fn examine_all(
        &self,
        launches: Vec<&mut ApprovedLaunch>,
        on_step: &dyn Fn(&str, Step),
    ) -> Result<Vec<Examination>, AdminError> {
        let numbered = stream::iter(launches.into_iter().enumerate());
        let running =
            numbered.map(async |(position, launch)| (position, self.examine_and_build(launch, on_step).await));
        let mut done: Vec<_> = running.buffer_unordered(servers_at_once()).collect().await;
        done.sort_by_key(|(position, _)| *position);
        done.into_iter().map(|(_, examination)| examination).collect()
    }

    /// A build can show that further packages must be built. The first has already run its code in the same place, so
    /// the user's yes to it covers them.
    async fn examine_and_build(
        &self,
        launch: &mut ApprovedLaunch,
        on_step: &dyn Fn(&str, Step),
    ) -> Result<Examination, AdminError> {
        loop {
            let examination = self.examine(launch, on_step).await;
            if !(launch.may_build && examination.needs_build()) {
                on_step(&examination.server.name, Step::Done);
                return Ok(examination);
            }
            launch.answer(&self.places, &examination, &vec![GrantAnswer::Yes; examination.proposals.len()])?;
        }
    }

    /// Why the server failed when it was last started, if it did. One that is approved is started again, since the
    /// cause may be gone. Any other must not be.
    pub async fn recall_failure(&self, server: &Rc<Server>) -> Option<String> {
        let record = FailedStart::of(&self.places, server);
        let earlier = record.cause()?;
        let LaunchCheck::Approved(launch) = self.check_launch(server).await else { return Some(earlier) };
        let cause = self.examine(&launch, &|_, _| {}).await.cause_and_advice();
        record.set_cause(cause.as_deref());
        cause
    }

    fn propose(&self, examination: &Examination, settled: &[Proposal]) -> Vec<Proposal> {
        let (offer, has_failed) = (&examination.survey.offer, examination.failure().is_some());
        // A server that works keeps the grants that it was approved with.
        if !has_failed && examination.server.status != ReviewStatus::Unreviewed {
            return Vec::new();
        }
        let has_run = matches!(offer, Ok(_) | Err(StartError::Died { .. } | StartError::Silent { .. }));
        let candidate = &examination.candidate;
        let skipped_scripts = if has_run { skipped_scripts(candidate) } else { Vec::new() };
        let unbuilt = |pin| unbuilt_modules(&self.machine, &candidate.settings, pin, &skipped_scripts);
        let trial = Trial {
            unbuilt_modules: candidate.pins.package.as_ref().map(unbuilt).unwrap_or_default(),
            tools: offer.as_ref().ok().filter(|_| !has_failed).and_then(|offer| offer.list(ListKind::Tools).ok()),
            refused_hosts: examination.refused_hosts(),
            tried_paths: &examination.survey.tried_paths,
            last_words: offer.as_ref().err().filter(|_| has_run).map_or("", StartError::last_words),
            packages_to_build: examination.packages_to_build(),
            skipped_scripts,
            named: self.named_by_entry(&examination.server, &|_| true),
            settled,
        };
        trial.proposals(self.machine.surroundings(&examination.server.settings).as_ref())
    }
}

impl ApprovedLaunch {
    /// Whether its install could stop at a package that must be built from source.
    pub fn may_need_build(&self) -> bool {
        let request = PackageRequest::read(&self.server().settings);
        matches!(request, Some(Ok(request)) if request.ecosystem == Ecosystem::Pypi)
    }

    /// Takes an answer to each of the examination's proposals. Returns whether the server is to be examined again.
    pub fn answer(
        &mut self,
        places: &Places,
        examination: &Examination,
        answers: &[GrantAnswer],
    ) -> Result<bool, AdminError> {
        let has_granted = self.grant(places, &examination.proposals, answers)?;
        self.settled.extend_from_slice(&examination.proposals);
        let changes_code = examination.proposals.iter().any(|proposal| matches!(proposal.grant, Grant::Scripts(_)));
        let has_code = !Rc::ptr_eq(&examination.server, &examination.candidate);
        self.tried_code = (has_code && !changes_code).then(|| examination.candidate.pins.clone());
        self.rounds += 1;
        // Without a remedy, only its full time can show whether it was merely slow.
        self.is_awaited |= !has_granted;
        Ok(has_granted || examination.has_stalled())
    }
}

impl Examination {
    /// The tool names that a lookalike could imitate: all pinned ones, and those that these servers have just offered.
    pub fn neighbours(catalog: &Catalog, examinations: &[Self]) -> Neighbours {
        let mut neighbours = catalog.neighbours();
        for Self { server, survey, .. } in examinations {
            let listings = survey.offer.iter().flat_map(|offer| offer.list(ListKind::Tools));
            for tool in listings.flat_map(|listing| listing.0.keys()) {
                neighbours.add(&server.name, tool);
            }
        }
        neighbours
    }

    /// What it offers, if it started. A list in that may have failed.
    pub fn offer(&self) -> Result<&Offer, StartFailure> {
        self.survey.offer.as_ref().map_err(StartFailure::new)
    }

    /// Why it did not start, or started and gave no tools.
    pub fn failure(&self) -> Option<StartFailure> {
        let summary = match self.survey.offer.as_ref().map(|offer| offer.list(ListKind::Tools)) {
            Err(error) => return Some(StartFailure::new(error)),
            Ok(Err(why)) => format!("Toolweir cannot list its tools, since {why}."),
            Ok(Ok(_)) => self.why_empty()?,
        };
        Some(StartFailure { summary, output: Vec::new() })
    }

    /// A server that passes its vendor's tools on may list none, and no error, when it cannot reach them.
    fn why_empty(&self) -> Option<String> {
        let offer = self.survey.offer.as_ref().ok().filter(|_| self.server.status == ReviewStatus::Unreviewed)?;
        let is_empty = offer.list(ListKind::Tools).is_ok_and(|tools| tools.0.is_empty());
        let host = self.refused_hosts().into_iter().next().filter(|_| is_empty)?;
        Some(format!("It lists no tools, and its sandbox kept it from {host}."))
    }

    fn has_stalled(&self) -> bool {
        matches!(self.survey.offer, Err(StartError::Stalled(_)))
    }

    /// Whether a person has something to answer before its tools are reviewed, with [`ApprovedLaunch::answer`].
    pub fn awaits_answer(&self) -> bool {
        self.has_stalled() || self.proposals.iter().any(Proposal::can_be_taken)
    }

    /// Whether it could not be installed, and the one remedy is to build packages from source.
    pub fn needs_build(&self) -> bool {
        matches!(&self.proposals[..], [proposal] if proposal.basis == Basis::Build)
    }

    fn lacking(&self) -> impl Iterator<Item = &Proposal> {
        self.ungranted.iter().chain(&self.proposals)
    }

    /// How to grant in the config what it seems to need.
    pub fn advice_on_grants(&self) -> Vec<String> {
        self.lacking().map(Proposal::advice).collect()
    }

    /// That, and the hosts that it was refused besides.
    pub fn advice(&self) -> Vec<String> {
        let mut hosts = self.refused_hosts();
        hosts.retain(|host| self.lacking().all(|proposal| proposal.grant.entries() != [*host]));
        let refused = format!("Its sandbox kept it from reaching {} as it started.", hosts.join(", "));
        self.advice_on_grants().into_iter().chain((!hosts.is_empty()).then_some(refused)).collect()
    }

    /// A few lines on why it failed and what may mend that, if it did.
    pub fn cause_and_advice(&self) -> Option<String> {
        Some([vec![self.failure()?.to_string()], self.advice()].concat().join("\n"))
    }

    /// The packages that kept it from being installed, because they must be built from source.
    fn packages_to_build(&self) -> &[String] {
        match &self.survey.offer {
            Err(StartError::Packages(PackageError::NeedsBuild(packages))) => packages,
            _ => &[],
        }
    }

    /// The hosts that its sandbox kept it from, and that the user should hear of.
    fn refused_hosts(&self) -> Vec<&str> {
        self.survey.refused_hosts.iter().map(String::as_str).collect()
    }

    pub fn code_changes(&self) -> CodeChanges {
        CodeChanges::between(&self.server, &self.candidate)
    }

    /// Whether packages that were pinned would be replaced by others.
    pub fn moves_packages(&self) -> bool {
        self.server.pins.package.as_ref().zip(self.candidate.pins.package.as_ref()).is_some_and(|(old, new)| old != new)
    }

    /// Whether saving the review would approve a command, a grant or code that is not approved yet.
    pub fn has_new_launch(&self) -> bool {
        let (old, new) = (&self.server.pins, &self.candidate.pins);
        self.server.status != ReviewStatus::Approved || (&old.package, &old.program) != (&new.package, &new.program)
    }

    /// A sentence for each list that the server did not give.
    pub fn failed_lists(&self) -> Vec<String> {
        let Ok(offer) = &self.survey.offer else { return Vec::new() };
        let failed = ListKind::ALL.into_iter().filter_map(|kind| Some((kind.noun(), offer.list(kind).err()?)));
        let kept =
            if self.server.status == ReviewStatus::Unreviewed { "" } else { " Those approved before stay approved." };
        let failed = failed.map(|(noun, why)| format!("Toolweir cannot list its {noun}s, since {why}.{kept}"));
        self.why_empty().into_iter().chain(failed).collect()
    }

    /// A warning if the config exempts the server from its pins.
    pub fn unpinned_warning(&self) -> Option<&'static str> {
        let warning = "`danger_unpinned` is set, so the model sees its changes without your review.";
        self.server.settings.danger_unpinned.then_some(warning)
    }
}
