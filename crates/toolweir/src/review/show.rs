//! How a review's findings look in a terminal.

use anyhow::Result;
use similar::ChangeTag;
use toolweir_admin::review::{
    Assessment, Conclusion, Decider, Examination, PackageChange, Reviewer, StartFailure, UnapprovedLaunch,
    VersionChange,
};
use toolweir_admin::text::{count, diff};
use toolweir_inspect::hidden::{visible, visible_lines};
use toolweir_policy::pins::launch::Launch;
use toolweir_policy::pins::lock::Definition;
use toolweir_policy::servers::catalog::{ReviewStatus, Server};
use toolweir_policy::servers::exfiltration_risk::ToolsByEffect;
use toolweir_policy::servers::review::Item;
use toolweir_wire::Json;

use crate::terminal::{bad, bold, dim, good, out, warn};

/// The server's name, as it starts each of its lines.
pub fn name(server: &Server) -> String {
    bold(visible(&server.name))
}

/// How wide a table's column of names is. One long name does not push all rows aside.
pub fn name_width<'a>(names: impl Iterator<Item = &'a str>) -> usize {
    names.map(|name| visible(name).chars().count()).max().unwrap_or_default().min(24)
}

pub fn padded(name: &str, width: usize) -> String {
    bold(format!("{:width$}", visible(name)))
}

fn notes(notes: &[String]) -> Result<()> {
    for note in notes {
        out!("  {} {}", warn("note:"), visible(note));
    }
    Ok(())
}

/// Shows the settings that are new or have changed.
pub fn launch(unapproved: &UnapprovedLaunch) -> Result<()> {
    let server = &unapproved.server;
    let is_new = server.status == ReviewStatus::Unreviewed;
    out!("{}: {}.", name(server), visible(&unapproved.title));
    let launch = Launch::of(&server.settings);
    let mut differences = launch.beyond(&server.pins.launch);
    differences.sort_by_key(|difference| !["command", "url"].contains(&difference.field));
    for difference in differences {
        let text = |value: Option<&serde_json::Value>| {
            value.map_or("(not set)".into(), |value| visible(&value.to_string()).into_owned())
        };
        let (field, now) = (visible(difference.field), text(difference.now));
        if is_new {
            out!("  {field} = {now}");
        } else {
            out!("  {field}: {} -> {}", bad(text(difference.approved)), good(now));
        }
    }
    notes(&unapproved.notes)?;
    for flag in &unapproved.flags {
        out!("  {} {}", bad("FLAGGED"), visible(flag));
    }
    Ok(())
}

/// Shows what would change in a server's code, and what of the server could not be compared.
pub fn examination(examination: &Examination) -> Result<()> {
    let (server, changes) = (name(&examination.server), examination.code_changes());
    match &changes.packages {
        Some(PackageChange::First { name, version, total }) => {
            let package = format!("{name} {version}");
            out!("{server}: installed {}, with {} locked by hash.", visible(&package), count(*total, "package"));
        }
        Some(PackageChange::Moved(versions)) => {
            out!("{server}: its packages would change:");
            versions.iter().try_for_each(version_change)?;
        }
        None => {}
    }
    for note in &changes.notes {
        out!("{server}: {}", visible(note));
    }
    for failure in examination.failed_lists() {
        out!("{server}: {}", bad(visible(&failure)));
    }
    if let Some(warning) = examination.unpinned_warning() {
        out!("{server}: {}", warn(warning));
    }
    Ok(())
}

fn version_change(VersionChange { package, before, after }: &VersionChange) -> Result<()> {
    let text = |versions: &[String]| {
        if versions.is_empty() { "(none)".into() } else { visible(&versions.join(", ")).into_owned() }
    };
    if !after.is_empty() && after.iter().all(|version| before.contains(version)) {
        out!("  {}: keeps only {}, of {}", visible(package), text(after), text(before));
    } else {
        out!("  {}: {} -> {}", visible(package), bad(text(before)), good(text(after)));
    }
    Ok(())
}

/// Whether there is more to say of an item than that it is new.
pub fn is_unusual(item: &Item<'_>) -> bool {
    !item.flags.is_empty() || !item.notes.is_empty() || !matches!(item.definitions(), (None, Some(_)))
}

/// Shows the unusual items, or `all`, of a review that asks nobody. The flagged ones come first.
pub fn notable_items(assessment: &Assessment<'_>, all: bool) -> Result<()> {
    let server = name(&assessment.examination.server);
    let mut items: Vec<_> = assessment.items().iter().filter(|item| all || is_unusual(item)).collect();
    items.sort_by_key(|item| item.flags.is_empty());
    items.into_iter().try_for_each(|notable| item(&server, notable, !notable.flags.is_empty()))
}

/// Shows the flagged items, each with no more of its text than was flagged.
pub fn flagged_items(assessment: &Assessment<'_>) -> Result<()> {
    let (server, items) = (name(&assessment.examination.server), assessment.items().iter());
    items.filter(|item| !item.flags.is_empty()).try_for_each(|flagged| item(&server, flagged, false))
}

/// Shows an item's flags and notes. A changed item always shows its difference, and a new one its text if `in_full`.
pub fn item(server: &str, item: &Item<'_>, in_full: bool) -> Result<()> {
    let mark = if item.flags.is_empty() { String::new() } else { bad("FLAGGED ") };
    out!("{server}: {mark}{} {}", item.label(), bold(visible(item.name())));
    for flag in &item.flags {
        out!("  {} {} {}", bad("!"), flag.rule.why(), dim(format!("({} at {})", flag.rule.id(), visible(&flag.place))));
        out!("    {} {}", dim("|"), visible(&flag.quote));
    }
    notes(&item.notes)?;
    let (old, new) = item.definitions();
    if old.is_none() && !in_full {
        return Ok(());
    }
    for field in diff::fields(old.map_or(Json::ABSENT, Definition::json), new.map_or(Json::ABSENT, Definition::json)) {
        // The brackets carry the meaning where there is no colour.
        let pieces = field.pieces.iter().map(|(tag, text)| match tag {
            ChangeTag::Delete => bad(format!("[-{text}-]")),
            ChangeTag::Insert if old.is_some() => good(format!("{{+{text}+}}")),
            _ => text.clone(),
        });
        // The bar keeps a server's lines from passing for Toolweir's.
        let text = pieces.collect::<String>().replace('\n', "\n    | ");
        out!("    {} {text}", dim(if field.path.is_empty() { "|".into() } else { format!("{}:", field.path) }));
    }
    Ok(())
}

/// Counts what is approved of a server.
pub fn summary(server: &Server) -> String {
    let (pins, ToolsByEffect { reads, writes, either }) = (&server.pins, ToolsByEffect::of(server));
    let plain = [(reads.len(), "read"), (writes.len(), "write")].into_iter();
    let plain = plain.filter(|(number, _)| *number > 0 || either.is_empty()).map(|(number, noun)| count(number, noun));
    let either_kind =
        (!either.is_empty()).then(|| format!("{} that can read or write, judged call by call", either.len()));
    let tools =
        format!("{} ({})", count(pins.tools.len(), "tool"), Vec::from_iter(plain.chain(either_kind)).join(", "));
    let others = [(pins.prompts.len(), "prompt"), (pins.templates.len(), "resource template")];
    let others = others.into_iter().filter(|(number, _)| *number > 0).map(|(number, noun)| count(number, noun));
    std::iter::once(tools).chain(others).collect::<Vec<_>>().join(", ")
}

/// Says how a server's review ended, and what is left to do.
pub fn conclusion(conclusion: &Conclusion<'_>, reviewer: &Reviewer) -> Result<()> {
    let Conclusion { assessment, pins, left, is_to_be_saved } = conclusion;
    let (examination, server) = (assessment.examination, &assessment.examination.server);
    let saved = is_to_be_saved.then(|| server.with_pins((**pins).clone()));
    let (name, summary) = (name(server), summary(saved.as_ref().unwrap_or(server)));
    let unchecked_code = conclusion.coverage().filter(|coverage| coverage.is_empty());
    if *left > 0 {
        out!("{name}: {} Approved so far: {summary}", warn(format!("{} not approved.", count(*left, "item"))));
        what_is_left(reviewer, "The model cannot use what is not approved.")?;
    } else if assessment.items().is_empty() && !examination.failed_lists().is_empty() {
        out!("{name}: {} {}", warn("could not be compared in full."), dim(summary));
    } else if assessment.is_unchanged() {
        out!("{name}: {} {}", good("unchanged since you approved it."), dim(summary));
    } else if unchecked_code.is_some() {
        out!("{name}: {} {summary}", good("its tools are approved, but not its code."));
    } else {
        out!("{name}: {} {summary}", good("approved."));
    }
    // A launch that needed an approval has just been shown with this note.
    if let Some(coverage) = unchecked_code.filter(|_| server.status == ReviewStatus::Approved) {
        notes(&[coverage.to_string()])?;
    }
    unconfirmed_reads(if *is_to_be_saved { conclusion.unconfirmed_reads() } else { 0 }, reviewer)
}

/// Says how many tools count as writes only because nobody was asked.
pub fn unconfirmed_reads(unconfirmed: usize, reviewer: &Reviewer) -> Result<()> {
    if unconfirmed > 0 && matches!(reviewer.decider, Decider::Unattended { .. }) && !reviewer.trusts_hints {
        let hint = format!(
            "{} will ask you before each call, though the server's own words suggest reads. To believe those: toolweir \
             review --yes --trust-hints",
            count(unconfirmed, "tool")
        );
        out!("  {}", dim(hint));
    }
    Ok(())
}

/// Says what follows from a no, and where the user can decide again. `consequence` is that of a plain review.
pub fn what_is_left(reviewer: &Reviewer, consequence: &str) -> Result<()> {
    let text = if reviewer.updates_packages {
        "Nothing of this update was saved. To decide on it again, run `toolweir update`.".into()
    } else {
        format!("{consequence} To decide on it, run `{}`.", reviewer.places.review_command())
    };
    out!("  {}", dim(visible(&text)));
    Ok(())
}

/// Says why a server did not start, in its own words too, and what it may have lacked.
pub fn failure(server: &Server, StartFailure { summary, output }: &StartFailure, advice: &[String]) -> Result<()> {
    out!("{}: {}", name(server), bad(visible(summary)));
    for line in output {
        out!("  {} {}", dim("|"), visible_lines(line));
    }
    for advice in advice {
        out!("  {}", warn(visible(advice)));
    }
    Ok(())
}

/// Says in a line or two why a server did not start.
pub fn cause(server: &Server, failure: &StartFailure) -> Result<()> {
    out!("{}: {}", name(server), bad(visible(&failure.to_string().replace('\n', " "))));
    Ok(())
}

/// Says what a server lacks, and how to grant it.
pub fn advice(server: &Server, advice: impl IntoIterator<Item = String>) -> Result<()> {
    for line in advice {
        out!("{}: {}", name(server), visible(&line));
    }
    Ok(())
}
