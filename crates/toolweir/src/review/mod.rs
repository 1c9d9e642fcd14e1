//! `toolweir review`: approves each server's launch, lists it, and pins what the user accepts.

mod advice;
mod dialog;
mod diff;
mod launch;
mod page;
mod show;
mod supply;

use std::rc::Rc;

use anyhow::Result;
use clap::Args;
use futures_util::{StreamExt, stream};
use toolweir_gateway::block_on;
use toolweir_inspect::definition::Neighbours;
use toolweir_inspect::hidden::visible;
use toolweir_policy::catalog::{Server, Standing};
use toolweir_policy::lock::{ListKind, Pins};
use toolweir_policy::offer::Offer;
use toolweir_policy::review::Review;
use toolweir_sandbox::Host;
use toolweir_store::audit::{Durability, Event, Writer};
use toolweir_store::queue::Kind;
use toolweir_store::{Places, State};

use crate::terminal::{bad, bold, confirm, count, dim, good, out, warn};
use crate::{Status, run};

pub use page::{Inspection, Opened};
pub use show::failure as show_failure;
pub use supply::pinned_code;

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
        for problem in catalog.config.dangling() {
            out!("{} {}", warn("warning:"), visible(&problem));
        }
        let (mut status, mut approved) = (Status::Fine, Vec::new());
        for server in run::chosen(&catalog, names)? {
            match self.approve_launch(server).await? {
                Some(server) => approved.push(server),
                None => status = Status::Failed,
            }
        }
        // Every server is stopped again before the next question, so none runs while a person thinks.
        let examined: Vec<_> =
            stream::iter(&approved).map(|server| self.examine(server)).buffered(SERVERS_AT_ONCE).collect().await;
        let mut neighbours = catalog.neighbours();
        for (server, survey) in &examined {
            let tools =
                survey.offer.iter().flat_map(|offer| offer.list(ListKind::Tools)).flat_map(|listing| listing.0.keys());
            tools.for_each(|tool| neighbours.add(&server.name, tool));
        }
        for (server, (candidate, survey)) in approved.iter().zip(examined) {
            status = status.max(match &survey.offer {
                Ok(offer) => self.settle(server, &candidate, offer, &neighbours)?,
                Err(error) => show::failure(server, error).map(|()| Status::Failed)?,
            });
            self.follow_up(server, &survey)?;
        }
        let news: Vec<_> =
            approved.iter().filter(|server| server.standing != Standing::Approved).map(|server| &server.name).collect();
        self.show_triples(&news)?;
        Ok(status)
    }

    /// `candidate` is `server` with the packages and the program that were just tried.
    fn settle(&self, server: &Server, candidate: &Server, offer: &Offer, neighbours: &Neighbours) -> Result<Status> {
        let name = bold(visible(&server.name));
        let is_moving = supply::show_changes(server, candidate)?;
        let mut review = Review::new(candidate, offer, neighbours);
        let mut has_failed = false;
        for kind in ListKind::ALL {
            if let Err(why) = offer.list(kind) {
                out!(
                    "{name}: {} its {}s, since {}. Their pins stay as they are.",
                    bad("cannot list"),
                    kind.noun(),
                    visible(why)
                );
                has_failed = true;
            }
        }
        if server.settings.danger_unpinned {
            out!("{name}: {} is set, so changes reach the model unreviewed.", warn("danger_unpinned"));
            has_failed |= self.mode == Mode::Check;
        }
        if self.mode != Mode::Interactive {
            // Unattended, text that is known to vary keeps its approved wording.
            let tolerated: Vec<_> = review.items.iter().map(|item| review.is_tolerated(item)).collect();
            let mut tolerated = tolerated.into_iter();
            review.items.retain(|_| tolerated.next() == Some(false));
        }
        match self.mode {
            Mode::Interactive
                if review.items.is_empty() && is_moving && !confirm("Its definitions are the same. Move the pin?")? =>
            {
                return Ok(Status::Failed);
            }
            _ if review.items.is_empty() => {}
            Mode::Interactive => dialog::decide(&mut review, &server.name)?,
            Mode::Unattended | Mode::Check => self.decide_unattended(&mut review, &name)?,
        }
        let left = review.items.iter().filter(|item| !item.is_approved && !review.is_tolerated(item)).count();
        let is_refused_whole = left > 0
            && (self.occasion == Occasion::Update
                || ((server.standing == Standing::Unreviewed || is_moving) && left == review.items.len()));
        let pins = if self.mode == Mode::Check || is_refused_whole {
            (*server.pins).clone()
        } else {
            self.save(server, &review, left)?
        };
        let summary = show::summary(&pins);
        match (left, review.items.len()) {
            (0, 0) if !is_moving => out!("{name}: {} {}", good("matches its pins."), dim(summary)),
            (0, _) => out!("{name}: {} {summary}", good("pinned.")),
            _ => out!("{name}: {} {summary}", warn(format!("{} not approved.", count(left, "item")))),
        }
        if self.mode == Mode::Unattended && !self.answers.trust_hints {
            show::unclassed_hint(&review)?;
        }
        Ok(Status::failed_if(has_failed || left > 0))
    }

    fn decide_unattended(&self, review: &mut Review<'_>, server: &str) -> Result<()> {
        let (flagged, plain): (Vec<_>, Vec<_>) = review.items.iter_mut().partition(|item| !item.flags.is_empty());
        for item in flagged.into_iter().chain(plain) {
            let is_unusual = !item.flags.is_empty() || !item.notes.is_empty() || !item.can_be_approved();
            if is_unusual || self.mode == Mode::Check || !matches!(item.definitions(), (None, Some(_))) {
                show::item(server, item, !item.flags.is_empty())?;
            }
            item.is_approved = self.mode == Mode::Unattended
                && item.can_be_approved()
                && (item.flags.is_empty() || self.answers.danger_accept_flagged);
            if self.answers.trust_hints {
                item.trust_hint();
            }
        }
        Ok(())
    }

    fn save(&self, server: &Server, review: &Review<'_>, left: usize) -> Result<Pins> {
        let mut pins = review.pins();
        if self.answers.trust_hints {
            toolweir_policy::review::trust_hints_where_unanswered(server, &mut pins);
        }
        let approved = review.items.iter().filter(|item| item.is_approved).count();
        if approved > 0
            || server.standing != Standing::Approved
            || (&pins.package, &pins.program) != (&server.pins.package, &server.pins.program)
        {
            let event = Event {
                server: server.name.as_str().into(),
                verdict: "pinned".into(),
                reason: "review".into(),
                detail: count(approved, "item").into(),
                ..Event::default()
            };
            Writer::new(&self.places.state, u64::MAX).record(&event, Durability::Written)?;
        }
        self.places.change_lock(|lock| _ = lock.servers.insert(server.name.clone(), Rc::new(pins.clone())))?;
        if left == 0 {
            State::open(&self.places.state)?.withdraw(&server.name, Kind::Review)?;
        }
        Ok(pins)
    }
}
