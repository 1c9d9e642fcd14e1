//! Asks a person about one server: first what is unusual, then everything else in a few groups and one question.

use anyhow::Result;
use toolweir_admin::review::Assessment;
use toolweir_admin::text::count;
use toolweir_inspect::hidden::visible;
use toolweir_policy::class::{ClassOrigin, Effect, Hint};
use toolweir_policy::config::Glob;
use toolweir_policy::pins::changes::Change;
use toolweir_policy::pins::lock::ListKind;
use toolweir_policy::servers::catalog::ReviewStatus;
use toolweir_policy::servers::review::Item;

use super::show;
use crate::terminal::{ask, bold, confirm, dim, out, warn, wrap_words};

/// Up to this many items get a line each, with the start of their description.
const FEW: usize = 24;

const HELP: &str = "\
Type y to approve all this, or n to approve nothing. Or first type one of these (NAME may contain *):
  show NAME   print its full text            read NAME    it only reads: run it without asking
  skip NAME   do not approve it              write NAME   it changes something: ask each time
  keep NAME   do not block it when the server rewords it; the model still reads today's text";

/// What the user can do to some items before they approve.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ItemCommand {
    Show,
    Skip,
    Keep,
    Class(Effect),
}

impl ItemCommand {
    pub fn named(word: &str) -> Option<Self> {
        Some(match word {
            "show" => Self::Show,
            "skip" => Self::Skip,
            "keep" => Self::Keep,
            "read" => Self::Class(Effect::Read),
            "write" => Self::Class(Effect::Write),
            _ => return None,
        })
    }
}

/// The headings under which items are listed. The less there is to go on, the earlier.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    ReadsByName,
    ReadsByArguments,
    ReadsByClaim,
    KnownReads,
    Writes,
    Prompts,
    Templates,
    Unapproved,
}

pub fn decide(assessment: &mut Assessment<'_>) -> Result<()> {
    let server = show::name(&assessment.examination.server);
    ask_about_flagged(assessment, &server)?;
    show_unusual(assessment, &server)?;
    ask_about_declined(assessment, &server)?;
    ask_about_varying(assessment, &server)?;
    if !assessment.items().iter().any(|item| item.is_approved) {
        return Ok(());
    }
    show_groups(assessment, &server)?;
    out!("{}", dim(HELP));
    let question = format!("{} [{}/n/…]", bold("Approve?"), if is_new(assessment) { "Y" } else { "y" });
    while !apply_answer(assessment, &server, &ask(&question)?)? {}
    Ok(())
}

/// Enter approves a new server. A change to one that was approved is what pins guard against, so it takes a `y`.
fn is_new(assessment: &Assessment<'_>) -> bool {
    assessment.examination.server.status == ReviewStatus::Unreviewed
}

/// Shows all that [`decide`] would, and asks nothing.
pub fn show_all(assessment: &Assessment<'_>) -> Result<()> {
    let server = show::name(&assessment.examination.server);
    show_unusual(assessment, &server)?;
    show_groups(assessment, &server)
}

/// Whether a tool is to run without asking although neither its name nor its server's mark speaks for that.
pub fn is_guessed_read(assessment: &Assessment<'_>, item: &Item<'_>) -> bool {
    matches!(Group::of(assessment, item), Some(Group::ReadsByName | Group::ReadsByArguments))
        && item.hint != Some(Hint::ReadByAnnotation)
        && !Hint::is_evident_read(item.name())
}

pub fn positions(assessment: &Assessment<'_>, is_wanted: impl Fn(&Item<'_>) -> bool) -> Vec<usize> {
    (0..assessment.items().len()).filter(|&position| is_wanted(&assessment.items()[position])).collect()
}

fn names(assessment: &Assessment<'_>, positions: &[usize]) -> String {
    wrap_words(positions.iter().map(|&position| visible(assessment.items()[position].name()).into()), "    ")
}

fn ask_about_flagged(assessment: &mut Assessment<'_>, server: &str) -> Result<()> {
    for position in positions(assessment, |item| !item.flags.is_empty()) {
        show::item(server, &assessment.items()[position], true)?;
        let question = "This may be an attack, and the model would read it. Approve this exact text all the same?";
        assessment.set_approved(position, confirm(question)?);
    }
    Ok(())
}

/// Shows what no group's line could: each change, each note, and the server's instructions.
fn show_unusual(assessment: &Assessment<'_>, server: &str) -> Result<()> {
    for item in assessment.items().iter().filter(|item| item.flags.is_empty()) {
        // A new identity is worth a look only if it is all there is.
        let in_full = matches!(
            (&item.change, assessment.items().len()),
            (Change::Instructions(..), _) | (Change::Identity(..), 1)
        );
        if in_full || show::is_unusual(item) {
            show::item(server, item, in_full)?;
        }
    }
    Ok(())
}

fn ask_about_declined(assessment: &mut Assessment<'_>, server: &str) -> Result<()> {
    let declined = positions(assessment, |item| assessment.was_declined(item) && item.flags.is_empty());
    if declined.is_empty() {
        return Ok(());
    }
    out!("{server}: you left out {} at an earlier review:", count(declined.len(), "item"));
    out!("{}", names(assessment, &declined));
    let is_wanted = confirm("Include that this time?")?;
    for position in declined {
        assessment.set_approved(position, is_wanted);
    }
    Ok(())
}

fn ask_about_varying(assessment: &mut Assessment<'_>, server: &str) -> Result<()> {
    let varying = positions(assessment, |item| item.varies());
    if varying.is_empty() {
        return Ok(());
    }
    out!("{server}: {} worded differently on two starts:", count(varying.len(), "item"));
    out!("{}", names(assessment, &varying));
    out!("Toolweir blocks a tool whenever its text changes. The model reads only the text that you approve.");
    let may_vary = confirm("Let these calls go on when only the wording differs?")?;
    for position in varying {
        assessment.set_wording_may_vary(position, may_vary);
    }
    Ok(())
}

/// Acts on one line of input. Returns whether the review is over.
fn apply_answer(assessment: &mut Assessment<'_>, server: &str, answer: &str) -> Result<bool> {
    let mut words = answer.split_whitespace();
    let action = match words.next().unwrap_or_default().to_lowercase().as_str() {
        "y" | "yes" => return Ok(true),
        "" if is_new(assessment) => return Ok(true),
        "n" | "no" => {
            for position in 0..assessment.items().len() {
                assessment.set_approved(position, false);
            }
            return Ok(true);
        }
        word => ItemCommand::named(word),
    };
    let Some(action) = action else {
        out!("{}", dim(HELP));
        return Ok(false);
    };
    let globs: Vec<Glob> = words.map(|word| word.to_owned().into()).collect();
    let named = positions(assessment, |item| globs.iter().any(|glob| glob.matches(item.name())));
    if named.is_empty() {
        out!("{}", warn("Nothing here has that name. Type one of the names above after the word."));
        return Ok(false);
    }
    apply(assessment, action, &named)?;
    if action != ItemCommand::Show {
        show_groups(assessment, server)?;
    }
    Ok(false)
}

/// Carries out a command for the items at these positions.
pub fn apply(assessment: &mut Assessment<'_>, command: ItemCommand, positions: &[usize]) -> Result<()> {
    let server = show::name(&assessment.examination.server);
    for &position in positions {
        match command {
            ItemCommand::Show => show::item(&server, &assessment.items()[position], true)?,
            ItemCommand::Skip => assessment.set_approved(position, false),
            ItemCommand::Keep => assessment.set_wording_may_vary(position, true),
            ItemCommand::Class(effect) => assessment.set_effect(position, effect),
        }
        let item = &assessment.items()[position];
        if let (ItemCommand::Class(_), Some(why)) = (command, assessment.why_effect_is_fixed(item)) {
            out!("{} {why}", warn(format!("{} stays as it is.", visible(item.name()))));
        }
    }
    Ok(())
}

fn show_groups(assessment: &Assessment<'_>, server: &str) -> Result<()> {
    let mut grouped: Vec<_> =
        assessment.items().iter().filter_map(|item| Some((Group::of(assessment, item)?, item))).collect();
    grouped.sort_by_key(|(group, _)| *group);
    for members in grouped.chunk_by(|left, right| left.0 == right.0) {
        out!("\n{server}: {} ({})", members[0].0.heading(), members.len());
        let names = members.iter().map(|(_, item)| visible(item.name()).into_owned());
        if grouped.len() > FEW {
            out!("{}", wrap_words(names, "    "));
            continue;
        }
        for (name, (_, item)) in names.zip(members) {
            out!("    {name:<28} {}", dim(start_of_description(item)));
        }
    }
    out!();
    Ok(())
}

fn start_of_description(item: &Item<'_>) -> String {
    let description = item.definitions().1.and_then(|definition| definition.json().get("description").as_str());
    let description = description.unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ");
    let start = &description[..description.floor_char_boundary(66)];
    format!("{}{}", visible(start), if start.len() < description.len() { "…" } else { "" })
}

impl Group {
    fn of(assessment: &Assessment<'_>, item: &Item<'_>) -> Option<Self> {
        Some(match (assessment.class_of(item), &item.change) {
            _ if !item.is_approved => Self::Unapproved,
            (Some(class), _) if class.effect == Effect::Write => Self::Writes,
            (Some(class), _) if class.by != ClassOrigin::Review => Self::KnownReads,
            (Some(_), _) if !assessment.writing_arguments(item).is_empty() => Self::ReadsByArguments,
            (Some(_), _) if item.hint == Some(Hint::ReadByAnnotation) => Self::ReadsByClaim,
            (Some(_), _) => Self::ReadsByName,
            (None, Change::New(ListKind::Prompts, ..)) => Self::Prompts,
            (None, Change::New(..)) => Self::Templates,
            _ => return None,
        })
    }

    fn heading(self) -> &'static str {
        match self {
            Self::ReadsByName => {
                "tools that seem only to read, going by their names and descriptions. They will run without asking"
            }
            Self::ReadsByArguments => {
                "tools that read or write, as their arguments say. Only their writes will ask you"
            }
            Self::ReadsByClaim => "tools that only read, by the server's own word. They will run without asking",
            Self::KnownReads => "tools that are known only to read. They will run without asking",
            Self::Writes => "tools that may change something. Each call will ask you first",
            Self::Prompts => "prompts",
            Self::Templates => "resource templates",
            Self::Unapproved => "not approved",
        }
    }
}
