//! How launches, items and pins look in a terminal.

use anyhow::Result;
use similar::ChangeTag;
use toolweir_gateway::StartError;
use toolweir_inspect::hidden::{visible, visible_lines};
use toolweir_policy::class::{ClassOrigin, Hint};
use toolweir_policy::pins::launch::Launch;
use toolweir_policy::pins::lock::Definition;
use toolweir_policy::servers::catalog::{ReviewStatus, Server};
use toolweir_policy::servers::exfiltration_risk::ToolsByEffect;
use toolweir_policy::servers::review::{Item, Review};
use toolweir_wire::Json;

use super::assess::{self, StartFailure};
use super::diff;
use crate::terminal::{bad, bold, count, dim, good, out, warn};

pub fn launch(server: &Server) -> Result<()> {
    let is_new = server.status == ReviewStatus::Unreviewed;
    out!(
        "{}: {}",
        bold(visible(&server.name)),
        if is_new { "a new server" } else { "its launch is not the approved one" }
    );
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
    Ok(())
}

/// A changed item always shows its difference; a new one shows its text if `in_full`.
pub fn item(server: &str, item: &Item<'_>, in_full: bool) -> Result<()> {
    let mark = if item.flags.is_empty() { String::new() } else { bad("FLAGGED ") };
    out!("{server}: {mark}{} {}", item.label(), bold(visible(item.name())));
    for flag in &item.flags {
        out!("  {} {} {}", bad("!"), flag.rule.why(), dim(format!("({} at {})", flag.rule.id(), visible(&flag.place))));
        out!("    {} {}", dim("|"), visible(&flag.quote));
    }
    for note in &item.notes {
        out!("  {} {}", warn("note:"), visible(note));
    }
    if !item.can_be_approved() {
        out!("  {}", assess::AMBIGUOUS);
    }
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
        // The bar keeps a server's lines from passing for ours.
        let text = pieces.collect::<String>().replace('\n', "\n    | ");
        out!("    {} {text}", dim(if field.path.is_empty() { "|".into() } else { format!("{}:", field.path) }));
    }
    Ok(())
}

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

pub fn unclassed_hint(review: &Review<'_>) -> Result<()> {
    let is_unclassed = |item: &&Item<'_>| review.class_of(item).is_some_and(|class| class.by == ClassOrigin::Default);
    let claims = review
        .items
        .iter()
        .filter(|item| item.is_approved && item.hint == Some(Hint::ReadByAnnotation))
        .filter(is_unclassed)
        .count();
    if claims > 0 {
        out!(
            "  {}",
            dim(format!(
                "{} will ask like a write, though marked read-only. To believe such marks: toolweir review --yes --trust-hints",
                count(claims, "tool")
            ))
        );
    }
    Ok(())
}

/// Why a server did not start, in its own words too, and what it may have lacked.
pub fn failure(server: &Server, error: &StartError) -> Result<()> {
    let StartFailure { summary, output, advice } = StartFailure::new(server, error);
    out!("{}: {}", bold(visible(&server.name)), bad(visible(&summary)));
    for line in output {
        out!("  {} {}", dim("|"), visible_lines(&line));
    }
    for advice in advice {
        out!("  {}", warn(visible(&advice)));
    }
    Ok(())
}
