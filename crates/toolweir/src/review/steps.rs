//! Takes servers through a review, and asks the user at each step that needs them.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;
use toolweir_admin::Admin;
use toolweir_admin::config::select_servers;
use toolweir_admin::review::{
    ApprovedLaunch, Assessment, Conclusion, Decider, Examination, LaunchCheck, Reviewer, UnapprovedLaunch,
    servers_at_once,
};
use toolweir_admin::text::count;
use toolweir_inspect::definition::Neighbours;
use toolweir_inspect::hidden::visible;
use toolweir_policy::proposal::GrantAnswer;
use toolweir_policy::servers::catalog::{ReviewStatus, Server};
use toolweir_policy::servers::exfiltration_risk::{ExfiltrationRisk, exfiltration_risks};

use super::outcome::{self, Outcome};
use super::summary::{self, Verdict};
use super::{dialog, grants, show};
use crate::terminal::{ServerProgress, agree, confirm, dim, drop_typed_keys, out, warn};
use crate::{Status, state};

pub struct TerminalReview {
    pub reviewer: Reviewer,
    pub takes_offers: bool,
    /// The user has just typed or seen each command, so only a flagged one is asked about.
    pub is_command_agreed: bool,
    pub ends_with_table: bool,
}

/// One run of a review.
struct Run<'a> {
    options: &'a TerminalReview,
    reviewer: &'a Reviewer,
    asks: bool,
    /// Several servers are new, so each of them gets a row in place of a screen.
    is_brief: bool,
}

impl TerminalReview {
    pub async fn run(&self, names: &[String]) -> Result<Status> {
        let catalog = self.reviewer.places.catalog()?;
        for problem in catalog.dangling() {
            out!("{} {}", warn("warning:"), visible(&problem));
        }
        let servers = select_servers(&catalog, names)?;
        let asks = self.reviewer.decider == Decider::Person;
        let is_brief = (asks || self.ends_with_table) && servers.iter().filter(|server| is_new(server)).count() > 1;
        let run = Run { options: self, reviewer: &self.reviewer, asks, is_brief };

        let mut launches = run.approve_launches(&servers).await?;
        let examinations = run.examine(&mut launches).await?;
        let is_started = |server: &Server| launches.iter().any(|launch| launch.server().name == server.name);
        let mut outcomes: Vec<_> =
            servers.iter().filter(|it| !is_started(it)).map(|it| Outcome::not_started(it)).collect();
        let mut status = Status::failed_if(!outcomes.is_empty());

        let neighbours = Examination::neighbours(&catalog, &examinations);
        let admin = state::open_admin(&self.reviewer.places);
        let (together, apart): (Vec<_>, Vec<_>) = examinations.iter().partition(|it| is_brief && is_new(&it.server));
        // A person's answers are saved as they come. Otherwise the lock is written once for all servers.
        for batch in apart.chunks(if asks { 1 } else { usize::MAX }) {
            let conclusions = run.decide_each(&admin, batch, &neighbours).await?;
            let is_complete = conclusions.len() == batch.len() && conclusions.iter().all(Conclusion::is_complete);
            status = status.max(Status::failed_if(!is_complete));
            outcomes.extend(outcomes_of(batch, &conclusions).filter(|_| is_brief || self.ends_with_table));
        }
        let conclusions = run.decide_together(&admin, &together, &neighbours).await?;
        outcomes.extend(outcomes_of(&together, &conclusions));
        run.show_new_risks(&examinations)?;
        if is_brief || self.ends_with_table {
            outcome::show_table(&mut outcomes)?;
        }
        Ok(status.max(Status::failed_if(!outcomes.iter().all(Outcome::is_ready))))
    }
}

fn is_new(server: &Server) -> bool {
    server.status == ReviewStatus::Unreviewed
}

fn outcomes_of(examinations: &[&Examination], conclusions: &[Conclusion<'_>]) -> impl Iterator<Item = Outcome> {
    examinations.iter().map(|examination| {
        let is_its_own = |it: &&Conclusion<'_>| std::ptr::eq(it.assessment.examination, *examination);
        Outcome::of(examination, conclusions.iter().find(is_its_own))
    })
}

fn ask_for_grants(lacking: &[&Examination]) -> Result<Vec<Vec<GrantAnswer>>> {
    // The question about a build says all that its failure would.
    for examination in lacking.iter().filter(|examination| !examination.needs_build()) {
        examination.failure().map_or(Ok(()), |failure| show::cause(&examination.server, &failure))?;
    }
    let proposals = Vec::from_iter(lacking.iter().map(|it| (&*it.server, &*it.proposals)));
    grants::ask("To work as it does without Toolweir, a server seems to need more. Let it:", &proposals)
}

impl Run<'_> {
    /// Returns the servers that may be started, with the grants that their own settings name.
    async fn approve_launches(&self, servers: &[&Rc<Server>]) -> Result<Vec<ApprovedLaunch>> {
        let (mut launches, mut agreed, mut routine) = (Vec::new(), Vec::new(), Vec::new());
        for server in servers {
            let launch = match self.reviewer.check_launch(server).await {
                LaunchCheck::Unapproved(launch) => launch,
                LaunchCheck::Approved(launch) => {
                    launches.push(launch);
                    continue;
                }
            };
            if !(self.is_brief && self.options.is_command_agreed && launch.is_routine()) || launch.has_project_registry
            {
                show::launch(&launch)?;
            }
            if self.asks && launch.is_routine() && !self.options.is_command_agreed {
                routine.push(launch);
            } else if self.may_start(&launch)? {
                agreed.push(launch);
            } else {
                show::what_is_left(
                    self.reviewer,
                    "It was not started, and clients cannot use it until you approve it.",
                )?;
            }
        }
        let question = match routine.len() {
            1 if servers.len() == 1 => "To see what it offers, Toolweir must run it. Start it?".into(),
            new => format!("To see what a server offers, Toolweir must run it. Start the {}?", count(new, "new one")),
        };
        if routine.is_empty() || agree(&question)? {
            agreed.extend(routine);
        } else {
            show::what_is_left(self.reviewer, "Clients cannot use a server until you approve it.")?;
        }
        launches.extend(self.grant_what_is_named(agreed)?);
        launches.sort_by_key(|launch| servers.iter().position(|server| server.name == launch.server().name));
        Ok(launches)
    }

    fn may_start(&self, launch: &UnapprovedLaunch) -> Result<bool> {
        let is_flagged = !launch.flags.is_empty();
        if !self.asks {
            return Ok(self.reviewer.decider.approves_unseen(is_flagged));
        }
        Ok((self.options.is_command_agreed && !is_flagged)
            || confirm("To see what it offers, Toolweir must run it. Start it?")?)
    }

    fn grant_what_is_named(&self, launches: Vec<UnapprovedLaunch>) -> Result<Vec<ApprovedLaunch>> {
        let named: Vec<_> = launches.iter().map(|launch| (&*launch.server, &*launch.proposals)).collect();
        let answers = if self.asks {
            grants::ask("A server gets none of your files and no network, unless you let it:", &named)?
        } else {
            named.iter().map(|(server, proposals)| grants::take_unasked(server, proposals)).collect::<Result<_>>()?
        };
        let mut approved = Vec::new();
        for (launch, answers) in launches.into_iter().zip(answers) {
            let unasked =
                launch.proposals.iter().filter(|it| !it.can_be_taken() || (!self.asks && it.danger.is_some()));
            show::advice(&launch.server, unasked.map(|proposal| proposal.advice()))?;
            approved.push(launch.approve(&self.reviewer.places, &answers)?);
        }
        Ok(approved)
    }

    /// Examines the servers side by side, and again those that the user has granted something.
    async fn examine(&self, launches: &mut [ApprovedLaunch]) -> Result<Vec<Examination>> {
        // If servers must queue anyway, those go first that may need a build, so that it runs beside the other installs.
        let is_queued = self.asks && launches.len() > servers_at_once();
        let (mut due, mut later): (Vec<_>, Vec<_>) =
            (0..launches.len()).partition(|&position| !is_queued || launches[position].may_need_build());
        let (mut examinations, mut waiting) = (BTreeMap::new(), Vec::new());
        while !(due.is_empty() && later.is_empty() && waiting.is_empty()) {
            due.sort_unstable();
            examinations.extend(due.iter().copied().zip(self.examine_once(launches, &due).await?));
            waiting.extend(due.drain(..).filter(|position| self.asks && examinations[position].awaits_answer()));
            waiting.sort_unstable();
            let is_asked_now = |position: &mut usize| later.is_empty() || examinations[position].needs_build();
            let asked = Vec::from_iter(waiting.extract_if(.., is_asked_now));
            let answers = ask_for_grants(&Vec::from_iter(asked.iter().map(|position| &examinations[position])))?;
            for (position, answers) in asked.into_iter().zip(answers) {
                if launches[position].answer(&self.reviewer.places, &examinations[&position], &answers)? {
                    due.push(position);
                }
            }
            due.append(&mut later);
        }
        Ok(examinations.into_values().collect())
    }

    async fn examine_once(&self, launches: &mut [ApprovedLaunch], positions: &[usize]) -> Result<Vec<Examination>> {
        let progress = ServerProgress::new(positions.len());
        let due = launches.iter_mut().enumerate().filter(|(position, _)| positions.contains(position));
        let due = due.map(|(_, launch)| launch).collect();
        let examinations = self.reviewer.examine_all(due, &|server, step| progress.note(server, step)).await?;
        if self.asks {
            drop_typed_keys();
        }
        Ok(examinations)
    }

    /// Decides on each server by itself, saves that, and says how it went.
    async fn decide_each<'a>(
        &'a self,
        admin: &Admin,
        batch: &[&'a Examination],
        neighbours: &Neighbours,
    ) -> Result<Vec<Conclusion<'a>>> {
        let mut conclusions = Vec::new();
        for &examination in batch {
            match examination.offer() {
                Ok(offer) => {
                    let assessment = self.reviewer.assess(admin, examination, offer, neighbours).await?;
                    conclusions.extend(self.decide(assessment)?);
                }
                Err(failure) => show::failure(&examination.server, &failure, &examination.advice())?,
            }
        }
        admin.save_reviews(&conclusions).await?;
        for conclusion in &conclusions {
            let examination = conclusion.assessment.examination;
            show::conclusion(conclusion, self.reviewer)?;
            show::advice(&examination.server, examination.advice())?;
        }
        batch.iter().try_for_each(|examination| self.offer_rules(admin, examination))?;
        Ok(conclusions)
    }

    /// `None` if the user declines new packages that change no definition.
    fn decide<'a>(&self, mut assessment: Assessment<'a>) -> Result<Option<Conclusion<'a>>> {
        let examination = assessment.examination;
        show::examination(examination)?;
        if !self.asks {
            show::notable_items(&assessment, self.reviewer.decider == Decider::Nobody)?;
        } else if !assessment.items().is_empty() {
            dialog::decide(&mut assessment)?;
        } else if examination.moves_packages() && !confirm("Its tools read exactly as before. Use the new packages?")? {
            show::what_is_left(self.reviewer, "The new packages are not approved.")?;
            return Ok(None);
        }
        Ok(Some(assessment.conclude()))
    }

    /// Decides on new servers with one summary, and saves that. The table says how it went.
    async fn decide_together<'a>(
        &'a self,
        admin: &Admin,
        examinations: &[&'a Examination],
        neighbours: &Neighbours,
    ) -> Result<Vec<Conclusion<'a>>> {
        let (mut assessments, mut conclusions, mut rules) = (Vec::new(), Vec::new(), Vec::new());
        for &examination in examinations {
            let (Ok(offer), None) = (examination.offer(), examination.failure()) else { continue };
            let assessment = self.reviewer.assess(admin, examination, offer, neighbours).await?;
            // The summary has no place to take back an earlier no.
            if self.asks && assessment.items().iter().any(|item| assessment.was_declined(item)) {
                conclusions.extend(self.decide(assessment)?);
            } else {
                assessments.push(assessment);
                rules.extend(examination.profile_rules(&admin.places)?);
            }
        }
        let verdict = if self.asks && !assessments.is_empty() {
            summary::decide(&mut assessments, &rules)?
        } else {
            assessments.iter().try_for_each(show::flagged_items)?;
            Verdict::Approved { takes_rules: self.options.takes_offers }
        };
        if verdict != Verdict::Refused {
            conclusions.extend(assessments.into_iter().map(Assessment::conclude));
        }
        admin.save_reviews(&conclusions).await?;
        let saved = || conclusions.iter().filter(|conclusion| conclusion.is_to_be_saved);
        rules.retain(|rules| saved().any(|it| it.assessment.examination.server.name == rules.server));
        if verdict == (Verdict::Approved { takes_rules: true }) {
            rules.iter().try_for_each(|rules| admin.add_profile_rules(rules))?;
        } else if !self.asks && !rules.is_empty() {
            out!("{}", dim("Toolweir can add rules that ask you less often: toolweir review --yes --take-offers"));
        }
        show::unconfirmed_reads(saved().map(Conclusion::unconfirmed_reads).sum(), self.reviewer)?;
        Ok(conclusions)
    }

    fn offer_rules(&self, admin: &Admin, examination: &Examination) -> Result<()> {
        let is_new = examination.server.status != ReviewStatus::Approved && self.reviewer.decider != Decider::Nobody;
        if !is_new && !self.options.takes_offers {
            return Ok(());
        }
        let Some(rules) = examination.profile_rules(&admin.places)? else { return Ok(()) };
        out!("{}: to ask you less often, Toolweir suggests rules: {}", show::name(&examination.server), rules.summary);
        if self.options.takes_offers || (self.asks && agree("Add these rules to the config?")?) {
            admin.add_profile_rules(&rules)?;
            out!("  They were added to the config.");
        } else if !self.asks {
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
        let risks: Vec<_> = exfiltration_risks(&self.reviewer.places.catalog()?).into_iter().filter(is_new).collect();
        // A way out that a rule leaves open is always spelled out.
        let (guarded, spelled_out): (Vec<_>, Vec<_>) =
            risks.iter().partition(|risk| risk.open_rules.is_empty() && (self.is_brief || risks.len() > 2));
        for risk in spelled_out {
            out!("{} {}\n  {}", warn("note:"), visible(&risk.description()), dim(visible(&risk.remedy())));
        }
        if !guarded.is_empty() {
            out!(
                "{} A tricked model could try to send private data out through {}. `toolweir doctor` says when you are \
                 asked first, and how to rule it out.",
                warn("note:"),
                count(guarded.len(), "server")
            );
        }
        Ok(())
    }
}
