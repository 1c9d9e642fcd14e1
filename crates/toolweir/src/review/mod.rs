//! `toolweir review` and `update`: the terminal's side of a review. What is found and saved is `toolweir_admin`'s.

mod dialog;
mod grants;
mod outcome;
mod show;
mod steps;
mod summary;

use anyhow::Result;
use clap::Args;
use toolweir_admin::review::{Decider, Reviewer};
use toolweir_gateway::block_on;
use toolweir_store::Places;

use crate::Status;
use steps::TerminalReview;

pub use show::failure as show_failure;

#[derive(Args)]
#[command(after_help = "\
The model sees only what you have approved. Your approvals are saved in toolweir.lock, beside the config.

Examples:
  toolweir review
  toolweir review github --yes --trust-hints
  toolweir review --check")]
pub struct Options {
    /// The servers to review [default: all]
    servers: Vec<String>,
    /// Approve nothing, and exit 1 if a server differs from what was approved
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

/// The answers that a user can give on the command line, before they are asked.
#[derive(Args, Clone, Copy, Default)]
pub struct Answers {
    /// Ask nothing. Approve all that is not flagged as a possible attack, even what you left out at an earlier review,
    /// and grant the paths and hosts that a server's own settings name. Exit 1 if anything is left
    #[arg(long, short)]
    pub yes: bool,
    /// Like --yes, and approve what is flagged as a possible attack too
    #[arg(long)]
    pub danger_accept_flagged: bool,
    /// Believe a server whose marks, names or descriptions say that a tool only reads, so that it runs without asking you
    #[arg(long)]
    pub trust_hints: bool,
    /// Add the rules that Toolweir suggests for a well-known server, so that it asks less often
    #[arg(long)]
    pub take_offers: bool,
}

pub fn run(places: &Places, options: &Options) -> Result<Status> {
    let mut review = options.answers.start_review(places);
    if options.check {
        review.reviewer.decider = Decider::Nobody;
    }
    block_on(review.run(&options.servers))?
}

pub fn update(places: &Places, options: &UpdateOptions) -> Result<Status> {
    let mut review = options.answers.start_review(places);
    review.reviewer.updates_packages = true;
    block_on(review.run(&options.servers))?
}

/// Reviews a server whose command the user has just typed.
pub fn review_added(places: &Places, name: &str, answers: Answers) -> Result<Status> {
    block_on(TerminalReview { is_command_agreed: true, ..answers.start_review(places) }.run(&[name.into()]))?
}

/// Reviews servers whose commands the user has just agreed to, and says which of them work.
pub fn review_imported(places: &Places, names: &[String], answers: Answers) -> Result<Status> {
    let review = TerminalReview { is_command_agreed: true, ends_with_table: true, ..answers.start_review(places) };
    block_on(review.run(names))?
}

impl Answers {
    fn start_review(self, places: &Places) -> TerminalReview {
        let decider = if self.yes || self.danger_accept_flagged {
            Decider::Unattended { accepts_flagged: self.danger_accept_flagged }
        } else {
            Decider::Person
        };
        let reviewer = Reviewer { trusts_hints: self.trust_hints, ..Reviewer::new(places, decider) };
        TerminalReview { reviewer, takes_offers: self.take_offers, is_command_agreed: false, ends_with_table: false }
    }
}
