//! Takes servers through a review, and asks the user at each step that needs them.

use std::rc::Rc;

use anyhow::Result;
use toolweir_admin::Admin;
use toolweir_admin::config::select_servers;
use toolweir_admin::grants::{Grant, grant_host};
use toolweir_admin::review::{ApprovedLaunch, Assessment, Conclusion, Decider, Examination, LaunchCheck, Reviewer};
use toolweir_inspect::definition::Neighbours;
use toolweir_inspect::hidden::visible;
use toolweir_policy::servers::catalog::{ReviewStatus, Server};
use toolweir_policy::servers::exfiltration_risk::{ExfiltrationRisk, exfiltration_risks};

use super::{dialog, show};
use crate::terminal::{confirm, dim, out, warn};
use crate::{Status, state};

pub struct TerminalReview {
    pub reviewer: Reviewer,
    pub takes_offers: bool,
    /// The user has just typed or seen each command, so only a flagged one is asked about.
    pub is_command_agreed: bool,
}

impl TerminalReview {
    pub async fn run(&self, names: &[String]) -> Result<Status> {
        let catalog = self.reviewer.places.catalog()?;
        for problem in catalog.dangling() {
            out!("{} {}", warn("warning:"), visible(&problem));
        }
        let (mut status, mut launches) = (Status::Fine, Vec::new());
        for server in select_servers(&catalog, names)? {
            match self.approve_launch(server).await? {
                Some(launch) => launches.push(launch),
                None => status = Status::Failed,
            }
        }
        let examinations = self.examine(&mut launches).await?;
        let neighbours = Examination::neighbours(&catalog, &examinations);
        let admin = state::open_admin(&self.reviewer.places);
        // A person's answers are saved as they come. Otherwise the lock is written once for all servers.
        for batch in examinations.chunks(if self.asks() { 1 } else { usize::MAX }) {
            status = status.max(self.decide_and_save(&admin, batch, &neighbours).await?);
        }
        self.show_new_risks(&examinations)?;
        Ok(status)
    }

    fn asks(&self) -> bool {
        self.reviewer.decider == Decider::Person
    }

    async fn approve_launch(&self, server: &Rc<Server>) -> Result<Option<ApprovedLaunch>> {
        let launch = match self.reviewer.check_launch(server).await {
            LaunchCheck::Approved(launch) => return Ok(Some(launch)),
            LaunchCheck::Unapproved(launch) => launch,
        };
        show::launch(&launch)?;
        let is_flagged = !launch.flags.is_empty();
        let is_approved = if self.asks() {
            (self.is_command_agreed && !is_flagged)
                || confirm("To see what it offers, Toolweir must run it. Start it?")?
        } else {
            self.reviewer.decider.approves_unseen(is_flagged)
        };
        if !is_approved {
            show::what_is_left(&self.reviewer, "It was not started, and clients cannot use it until you approve it.")?;
            return Ok(None);
        }
        let mut grants = Vec::new();
        for proposed in &launch.proposed_grants {
            grants.extend(self.choose_grant(proposed)?);
        }
        Ok(Some(launch.approve(&self.reviewer.places, &grants)?))
    }

    /// Only a person can grant what a server's settings merely name.
    fn choose_grant(&self, proposed: &Grant) -> Result<Option<Grant>> {
        let named = visible(&proposed.reason_to_propose()).into_owned();
        if !self.asks() {
            out!("  {}", dim(format!("{named} {}", proposed.advice())));
            return Ok(None);
        }
        if !confirm(&format!("{named} Let it {} that?", proposed.verb()))? {
            return Ok(None);
        }
        Ok(Some(match proposed {
            Grant::Read(path) if confirm("Let it also create, change and delete files there?")? => {
                Grant::Write(path.clone())
            }
            _ => proposed.clone(),
        }))
    }

    /// Examines the servers, and again each one whose build from source the user allows.
    async fn examine(&self, launches: &mut [ApprovedLaunch]) -> Result<Vec<Examination>> {
        let mut examinations = self.reviewer.examine_all(launches).await;
        for (launch, examination) in launches.iter_mut().zip(&mut examinations).filter(|_| self.asks()) {
            while let Some(packages) = examination.packages_to_build() {
                out!(
                    "{}: it needs {}, which must be built from source. A build runs that package's own code, in the \
                     sandbox and without your files or logins.",
                    show::name(launch.server()),
                    visible(&packages.join(", "))
                );
                if !confirm("Build from source?")? {
                    break;
                }
                launch.allow_builds(&self.reviewer.places, packages)?;
                *examination = self.reviewer.examine(launch).await;
            }
        }
        Ok(examinations)
    }

    async fn decide_and_save(&self, admin: &Admin, batch: &[Examination], neighbours: &Neighbours) -> Result<Status> {
        let mut conclusions = Vec::new();
        for examination in batch {
            match examination.offer() {
                Ok(offer) => {
                    let assessment = self.reviewer.assess(admin, examination, offer, neighbours).await?;
                    conclusions.extend(self.decide(assessment)?);
                }
                Err(failure) => show::failure(&examination.server, &failure)?,
            }
        }
        admin.save_reviews(&conclusions).await?;
        for conclusion in &conclusions {
            show::conclusion(conclusion, &self.reviewer)?;
        }
        for examination in batch {
            self.offer_hosts(examination)?;
            self.offer_rules(admin, examination)?;
        }
        Ok(Status::failed_if(conclusions.len() < batch.len() || !conclusions.iter().all(Conclusion::is_complete)))
    }

    /// `None` if the user declines new packages that change no definition.
    fn decide<'a>(&self, mut assessment: Assessment<'a>) -> Result<Option<Conclusion<'a>>> {
        let examination = assessment.examination;
        show::examination(examination)?;
        if !self.asks() {
            show::notable_items(&assessment, self.reviewer.decider == Decider::Nobody)?;
        } else if !assessment.items().is_empty() {
            dialog::decide(&mut assessment)?;
        } else if examination.moves_packages() && !confirm("Its tools read exactly as before. Use the new packages?")? {
            show::what_is_left(&self.reviewer, "The new packages are not approved.")?;
            return Ok(None);
        }
        Ok(Some(assessment.conclude()))
    }

    fn offer_hosts(&self, examination: &Examination) -> Result<()> {
        let server = &examination.server;
        for host in examination.refused_hosts() {
            let refused = format!("{}: its sandbox kept it from reaching {}.", show::name(server), visible(host));
            if !self.asks() {
                out!("{refused} {}", Grant::Host(host.into()).advice());
            } else if confirm(&format!("{refused} Let it connect there from now on?"))? {
                grant_host(&self.reviewer.places, &server.name, host)?;
            }
        }
        Ok(())
    }

    fn offer_rules(&self, admin: &Admin, examination: &Examination) -> Result<()> {
        let is_new = examination.server.status != ReviewStatus::Approved && self.reviewer.decider != Decider::Nobody;
        if !is_new && !self.takes_offers {
            return Ok(());
        }
        let Some(rules) = examination.profile_rules(&admin.places)? else { return Ok(()) };
        out!("{}: to ask you less often, Toolweir suggests rules: {}", show::name(&examination.server), rules.summary);
        if self.takes_offers || (self.asks() && confirm("Add these rules to the config?")?) {
            admin.add_profile_rules(&rules)?;
            out!("  They were added to the config.");
        } else if !self.asks() {
            out!("  {}", dim("To add them: toolweir review --yes --take-offers"));
        }
        Ok(())
    }

    /// Shows the ways in which private data could leave through a server that is new or has new access.
    fn show_new_risks(&self, examinations: &[Examination]) -> Result<()> {
        let servers = examinations.iter().map(|examination| &examination.server);
        let new: Vec<_> = servers.filter(|server| server.status != ReviewStatus::Approved).map(|it| &it.name).collect();
        let is_new =
            |risk: &ExfiltrationRisk| new.iter().any(|name| risk.exit == **name || risk.private.contains(*name));
        for risk in exfiltration_risks(&self.reviewer.places.catalog()?).into_iter().filter(is_new) {
            out!("{} {}\n  {}", warn("note:"), visible(&risk.description()), dim(visible(&risk.remedy())));
        }
        Ok(())
    }
}
