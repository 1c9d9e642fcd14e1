//! `toolweir review`: approves each server's launch, lists it, and pins what the user accepts.

mod advice;
mod assess;
mod dialog;
mod diff;
mod launch;
mod page;
mod save;
mod settle;
mod show;
mod supply;

use anyhow::Result;
use clap::Args;
use toolweir_gateway::block_on;
use toolweir_inspect::hidden::visible;
use toolweir_policy::servers::catalog::ReviewStatus;
use toolweir_sandbox::Host;
use toolweir_store::{Places, State};

use crate::Status;
use crate::serve::stdio;
use crate::terminal::{out, warn};

pub use page::{Inspection, Opened};
pub use show::failure as show_failure;
pub use supply::{Coverage, pinned_code};

pub const SERVERS_AT_ONCE: usize = 4;

#[derive(Args)]
#[command(after_help = "\
Examples:
  toolweir review
  toolweir review github --yes --trust-hints
  toolweir review --check")]
pub struct Options {
    /// The servers to review [default: all]
    servers: Vec<String>,
    /// Only report, and exit 1 on any difference
    #[arg(long, conflicts_with_all = ["yes", "trust_hints", "take_offers", "danger_accept_flagged"])]
    check: bool,
    #[command(flatten)]
    answers: Answers,
}

#[derive(Args)]
pub struct UpdateOptions {
    /// The servers to update [default: all]
    servers: Vec<String>,
    #[command(flatten)]
    answers: Answers,
}

#[derive(Args, Clone, Copy, Default)]
pub struct Answers {
    /// Approve all but flagged items, and exit 1 if any are left
    #[arg(long, short)]
    pub yes: bool,
    /// Approve flagged items too
    #[arg(long)]
    pub danger_accept_flagged: bool,
    /// Take each tool's effect from the server's own annotations
    #[arg(long)]
    pub trust_hints: bool,
    /// Write the rules that a built-in profile offers into the config
    #[arg(long)]
    pub take_offers: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Check,
    Unattended,
    Interactive,
}

struct Reviewer<'a> {
    places: &'a Places,
    host: Host,
    mode: Mode,
    answers: Answers,
    occasion: Occasion,
}

#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    Review,
    /// The user has just typed or seen the command, so there is no need to ask about it.
    JustAdded,
    /// Packages are resolved again, and their pins move only together with the definitions.
    Update,
}

pub fn run(places: &Places, options: &Options) -> Result<Status> {
    let reviewer = Reviewer::new(places, options.answers, Occasion::Review);
    block_on(
        Reviewer { mode: if options.check { Mode::Check } else { reviewer.mode }, ..reviewer }.review(&options.servers),
    )?
}

pub fn update(places: &Places, options: &UpdateOptions) -> Result<Status> {
    block_on(Reviewer::new(places, options.answers, Occasion::Update).review(&options.servers))?
}

pub fn just_added(places: &Places, names: &[String], answers: Answers) -> Result<Status> {
    block_on(Reviewer::new(places, answers, Occasion::JustAdded).review(names))?
}

impl Answers {
    fn mode(self) -> Mode {
        if self.yes || self.danger_accept_flagged { Mode::Unattended } else { Mode::Interactive }
    }
}

impl<'a> Reviewer<'a> {
    fn new(places: &'a Places, answers: Answers, occasion: Occasion) -> Self {
        Self { places, host: Host::new(places.clone()), mode: answers.mode(), answers, occasion }
    }

    async fn review(&self, names: &[String]) -> Result<Status> {
        let catalog = self.places.catalog()?;
        for problem in catalog.dangling() {
            out!("{} {}", warn("warning:"), visible(&problem));
        }
        let (mut status, mut approved) = (Status::Fine, Vec::new());
        for server in stdio::chosen(&catalog, names)? {
            match self.approve_launch(server).await? {
                Some(server) => approved.push(server),
                None => status = Status::Failed,
            }
        }
        let examined = self.examine_all(&mut approved).await?;
        // A check needs no state, as in CI. Any other review fails without one when it saves.
        let (neighbours, state) = (assess::neighbours(&catalog, &examined), State::open(&self.places.state).ok());
        // A person's answers are saved as they come. Unattended, the lock is written once for all servers.
        let examined: Vec<_> = approved.iter().zip(examined).collect();
        for turn in examined.chunks(if self.mode == Mode::Interactive { 1 } else { usize::MAX }) {
            let mut outcomes = Vec::new();
            for (server, (candidate, survey)) in turn {
                outcomes.push(match &survey.offer {
                    Ok(offer) => self.settle(state.as_ref(), server, candidate, offer, &neighbours)?,
                    Err(error) => show::failure(server, error).map(|()| None)?,
                });
            }
            self.save(&outcomes.iter().flatten().collect::<Vec<_>>())?;
            for ((server, (_, survey)), outcome) in turn.iter().zip(outcomes) {
                status = status.max(outcome.map_or(Ok(Status::Failed), |outcome| self.report(&outcome))?);
                self.follow_up(server, survey)?;
            }
        }
        let news: Vec<_> = approved
            .iter()
            .filter(|server| server.status != ReviewStatus::Approved)
            .map(|server| &server.name)
            .collect();
        self.show_triples(&news)?;
        Ok(status)
    }
}
