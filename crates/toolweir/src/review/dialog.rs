//! The interactive review of one server: what is unusual first, then everything else in a few groups and one question.

use anyhow::Result;
use toolweir_inspect::hidden::visible;
use toolweir_policy::class::{ClassOrigin, Effect, Hint};
use toolweir_policy::config::Glob;
use toolweir_policy::pins::changes::Change;
use toolweir_policy::pins::lock::ListKind;
use toolweir_policy::servers::review::{Item, Review};

use super::{assess, show};
use crate::terminal::{ask, bold, confirm, count, dim, flowed, out, warn};

/// Up to this many items get a line each, with the start of their description.
const FEW: usize = 24;

const HELP: &str = "y: approve   n: approve nothing   show|read|write|skip|keep NAME…: a name may be a glob
`skip` leaves an item unapproved. `keep` lets its wording vary while the model reads the approved one.";

pub fn decide(review: &mut Review<'_>, server: &str) -> Result<()> {
    let server = bold(visible(server));
    out!();
    for item in &mut review.items {
        assess::propose(item);
        item.is_approved = item.can_be_approved();
        if !item.flags.is_empty() {
            show::item(&server, item, true)?;
            item.is_approved = confirm("Approve this exact text all the same?")?;
        }
    }
    for item in review.items.iter().filter(|item| item.flags.is_empty()) {
        // Neither is in a group below, and a new identity is worth a look only if it is all there is.
        let in_full =
            matches!((&item.change, review.items.len()), (Change::Instructions(..), _) | (Change::Identity(..), 1));
        if in_full || !item.notes.is_empty() || !matches!(item.definitions(), (None, Some(_))) {
            show::item(&server, item, in_full)?;
        }
    }
    let varying = review.items.iter().filter(|item| item.varies()).count();
    if varying > 0 {
        out!("{server}: {} worded differently on two starts:", count(varying, "item"));
        out!(
            "{}",
            flowed(review.items.iter().filter(|item| item.varies()).map(|item| visible(item.name()).into()), "    ")
        );
        let keeps = confirm("Let their calls go on when the wording varies? The model reads only the approved text.")?;
        review.items.iter_mut().filter(|item| item.varies()).for_each(|item| item.keeps_pinned = keeps);
    }
    if !review.items.iter().any(|item| item.is_approved) {
        return Ok(());
    }
    show_groups(review, &server)?;
    out!("{}", dim(HELP));
    while !obey(review, &server, &ask(&format!("{} [y/n/…]", bold("Approve?")))?)? {}
    Ok(())
}

/// Returns whether the review is over.
fn obey(review: &mut Review<'_>, server: &str, answer: &str) -> Result<bool> {
    let mut words = answer.split_whitespace();
    let verb = words.next().unwrap_or_default().to_lowercase();
    let globs: Vec<Glob> = words.map(|word| word.to_owned().into()).collect();
    let is_named = |item: &Item<'_>| globs.iter().any(|glob| glob.matches(item.name()));
    let mut chosen: Vec<_> = review.items.iter_mut().filter(|item| is_named(item)).collect();
    match verb.as_str() {
        "y" | "yes" => return Ok(true),
        "n" | "no" => {
            review.items.iter_mut().for_each(|item| item.is_approved = false);
            return Ok(true);
        }
        "show" | "read" | "write" | "skip" | "keep" if chosen.is_empty() => {
            out!("{}", warn("Nothing here has that name."))
        }
        "show" => chosen.iter().try_for_each(|item| show::item(server, item, true))?,
        "read" | "write" | "skip" | "keep" => {
            for item in &mut chosen {
                match verb.as_str() {
                    "skip" => item.is_approved = false,
                    "keep" => item.keeps_pinned = true,
                    _ => item.effect = Some(if verb == "read" { Effect::Read } else { Effect::Write }),
                }
            }
            show_groups(review, server)?;
            let answered =
                review.items.iter().filter(|item| is_named(item) && ["read", "write"].contains(&verb.as_str()));
            for (item, why) in answered.filter_map(|item| Some((item, assess::fixed_effect(review, item)?))) {
                out!("{} {why}", warn(format!("{} stays as it is.", visible(item.name()))));
            }
        }
        _ => out!("{}", dim(HELP)),
    }
    Ok(false)
}

fn show_groups(review: &Review<'_>, server: &str) -> Result<()> {
    let mut groups: Vec<((u8, &str), &Item<'_>)> =
        review.items.iter().filter_map(|item| Some((group(review, item)?, item))).collect();
    groups.sort_by_key(|(group, _)| *group);
    for members in groups.chunk_by(|left, right| left.0 == right.0) {
        out!("\n{server}: {} ({})", members[0].0.1, members.len());
        let names = members.iter().map(|(_, item)| visible(item.name()).into_owned());
        if groups.len() > FEW {
            out!("{}", flowed(names, "    "));
            continue;
        }
        for (name, (_, item)) in names.zip(members) {
            let description = item
                .definitions()
                .1
                .and_then(|definition| definition.json().get("description").as_str())
                .unwrap_or_default();
            let description = description.split_whitespace().collect::<Vec<_>>().join(" ");
            let start = &description[..description.floor_char_boundary(66)];
            out!(
                "    {name:<28} {}",
                dim(format!("{}{}", visible(start), if start.len() < description.len() { "…" } else { "" }))
            );
        }
    }
    out!();
    Ok(())
}

/// An item's group, with its rank: the less there is to go on, the earlier.
fn group(review: &Review<'_>, item: &Item<'_>) -> Option<(u8, &'static str)> {
    Some(match (review.class_of(item), &item.change) {
        _ if !item.is_approved => (9, "left unapproved"),
        (Some(class), _) if class.effect == Effect::Write => (4, "writes: each call asks you"),
        (Some(class), _) if class.by != ClassOrigin::Review => {
            (3, "reads, by your config or Toolweir's profile: they run unasked")
        }
        (Some(_), _) if item.hint == Some(Hint::ReadByAnnotation) => {
            (2, "reads, by the server's own word: they will run unasked")
        }
        (Some(_), _) => (1, "reads, going by their names alone: they will run unasked"),
        (None, Change::New(ListKind::Prompts, ..)) => (5, "prompts"),
        (None, Change::New(..)) => (6, "resource templates"),
        _ => return None,
    })
}
