//! The second step of a review: install the server, start it, and read what it offers.

use std::rc::Rc;

use futures_util::{StreamExt, stream};
use toolweir_gateway::{StartError, Survey, survey};
use toolweir_inspect::definition::Neighbours;
use toolweir_inspect::secrets::Scanner;
use toolweir_packages::PackageError;
use toolweir_packages::Trust;
use toolweir_policy::config::package::PackageRequest;
use toolweir_policy::pins::lock::ListKind;
use toolweir_policy::pins::offer::Offer;
use toolweir_policy::servers::approval::Decider;
use toolweir_policy::servers::catalog::{Catalog, ReviewStatus, Server};

use super::code::{CodeChanges, pin_code};
use super::launch::ApprovedLaunch;
use super::reviewer::{Reviewer, SERVERS_AT_ONCE, Step};

/// How much of a failed server's error output is shown.
const LAST_LINES: usize = 20;

/// What one run of a server showed. The server has stopped again, so none runs while a person thinks. What is pinned in
/// the end is what was seen here, whatever the server says by then.
pub struct Examination {
    /// With the pins that the review began from.
    pub server: Rc<Server>,
    /// With the pins of the packages and the program that were tried.
    pub candidate: Rc<Server>,
    survey: Survey,
}

/// Why a server did not start.
pub struct StartFailure {
    pub summary: String,
    /// The end of its error output, with secrets masked.
    pub output: Vec<String>,
    /// What it may have lacked.
    pub advice: Vec<String>,
}

impl Reviewer {
    pub async fn examine(&self, launch: &ApprovedLaunch) -> Examination {
        let server = launch.server().clone();
        let pins = if self.decider == Decider::Nobody {
            Ok((*server.pins).clone())
        } else {
            let look_up = self.looks_up_packages(&server).then_some(Trust::Approved);
            if look_up.is_some() && PackageRequest::read(&server.settings).is_some() {
                (self.on_step)(&server.name, Step::Installing);
            }
            pin_code(&self.machine, &server, look_up).await
        };
        match pins {
            Ok(pins) => {
                let candidate = Rc::new(server.with_pins(pins));
                (self.on_step)(&server.name, Step::Listing);
                Examination { survey: survey(&self.machine, &candidate).await, server, candidate }
            }
            Err(error) => {
                let survey = Survey { offer: Err(error.into()), refused_hosts: Vec::new(), tried_paths: Vec::new() };
                Examination { candidate: server.clone(), server, survey }
            }
        }
    }

    /// Examines several servers side by side, and keeps their order.
    pub async fn examine_all(&self, launches: &[ApprovedLaunch]) -> Vec<Examination> {
        stream::iter(launches).map(|launch| self.examine(launch)).buffered(SERVERS_AT_ONCE).collect().await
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

    pub fn offer(&self) -> Result<&Offer, StartFailure> {
        self.survey.offer.as_ref().map_err(|error| StartFailure::new(&self.server, error))
    }

    /// The packages that kept it from being installed, because they must be built from source.
    pub fn packages_to_build(&self) -> Option<&[String]> {
        match &self.survey.offer {
            Err(StartError::Packages(PackageError::NeedsBuild(packages))) => Some(packages),
            _ => None,
        }
    }

    /// The hosts that its sandbox kept it from, and that the user should hear of.
    pub fn refused_hosts(&self) -> Vec<&str> {
        let hosts = self.survey.refused_hosts.iter();
        hosts.map(String::as_str).filter(|host| !self.server.settings.is_blocked_quietly(host)).collect()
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
        failed
            .map(|(noun, why)| {
                format!("Toolweir cannot list its {noun}s, since {why}. Those approved before stay approved.")
            })
            .collect()
    }

    /// A warning if the config exempts the server from its pins.
    pub fn unpinned_warning(&self) -> Option<&'static str> {
        let warning = "`danger_unpinned` is set, so the model sees its changes without your review.";
        self.server.settings.danger_unpinned.then_some(warning)
    }
}

impl StartFailure {
    pub fn new(server: &Server, error: &StartError) -> Self {
        let last_words = Scanner::default().mask(error.last_words());
        let lines: Vec<_> = last_words.lines().collect();
        Self {
            summary: format!("The server {error}."),
            output: lines[lines.len().saturating_sub(LAST_LINES)..].iter().map(|&line| line.into()).collect(),
            advice: error.advice(&server.settings),
        }
    }
}
