//! Asks a person about several new servers at once: each flagged item first, and then one table with one question.

use anyhow::Result;
use toolweir_admin::review::{Assessment, PackageChange, ProfileRules};
use toolweir_admin::status::ServerAccess;
use toolweir_admin::text::count;
use toolweir_inspect::hidden::visible;
use toolweir_policy::config::Glob;
use toolweir_policy::servers::exfiltration_risk::ToolsByEffect;
use toolweir_policy::servers::review::Item;

use super::dialog::{self, ItemCommand};
use super::show;
use crate::terminal::{ask, bold, dim, out, warn, wrap_words};

const HELP: &str = "\
Enter approves all this, and n nothing. Or first type show, skip, read or write with SERVER/TOOL (* matches anything),
show or skip with a SERVER, or norules.";

/// What the user said to the whole summary.
#[derive(PartialEq, Eq)]
pub enum Verdict {
    Approved { takes_rules: bool },
    Refused,
}

pub fn decide(servers: &mut [Assessment<'_>], rules: &[ProfileRules<'_>]) -> Result<Verdict> {
    for assessment in servers.iter_mut() {
        ask_about_flagged(assessment)?;
        for position in dialog::positions(assessment, |item| item.varies()) {
            assessment.set_wording_may_vary(position, true);
        }
    }
    let mut takes_rules = true;
    show_table(servers, rules)?;
    out!("{}", dim(HELP));
    loop {
        let answer = ask(&format!("{} [Y/n/…]", bold("Approve?")))?;
        let mut words = answer.split_whitespace();
        let word = words.next().unwrap_or_default().to_lowercase();
        let globs: Vec<Glob> = words.map(|word| word.to_owned().into()).collect();
        match (word.as_str(), ItemCommand::named(&word)) {
            ("" | "y" | "yes", _) => return Ok(Verdict::Approved { takes_rules }),
            ("n" | "no", _) => return Ok(Verdict::Refused),
            ("norules", _) => {
                takes_rules = false;
                out!("No rule will be added.");
            }
            (_, Some(command)) => apply(servers, command, &globs)?,
            (_, None) => out!("{}", dim(HELP)),
        }
    }
}

/// Shows only the words that were flagged, until the user asks for the rest.
fn ask_about_flagged(assessment: &mut Assessment<'_>) -> Result<()> {
    let server = show::name(&assessment.examination.server);
    for position in dialog::positions(assessment, |item| !item.flags.is_empty()) {
        let question = bold("This may be an attack, and the model would read it. Approve it all the same?");
        let mut in_full = false;
        let answer = loop {
            let item = &assessment.items()[position];
            show::item(&server, item, in_full)?;
            match ask(&format!("{question} [y/N/show]"))?.to_lowercase() {
                answer if answer == "show" => in_full = true,
                answer => break answer,
            }
        };
        assessment.set_approved(position, ["y", "yes"].contains(&answer.as_str()));
    }
    Ok(())
}

fn apply(servers: &mut [Assessment<'_>], command: ItemCommand, globs: &[Glob]) -> Result<()> {
    let (mut has_match, width) = (false, name_width(servers));
    let is_named = |name: &str| globs.iter().any(|glob| glob.matches(name));
    for assessment in servers {
        let server = &assessment.examination.server;
        // One word must not turn all of a server's writes into reads.
        let is_whole = is_named(&server.name) && matches!(command, ItemCommand::Show | ItemCommand::Skip);
        let named =
            dialog::positions(assessment, |item| is_whole || is_named(&format!("{}/{}", server.name, item.name())));
        has_match |= !named.is_empty();
        if is_whole && command == ItemCommand::Show {
            show::examination(assessment.examination)?;
            dialog::show_all(assessment)?;
        } else if !named.is_empty() {
            dialog::apply(assessment, command, &named)?;
            if command != ItemCommand::Show {
                out!("{}", row(assessment, width));
            }
        }
    }
    if !has_match {
        out!("{}", warn("Nothing here has that name. `show SERVER` lists a server's tools."));
    }
    Ok(())
}

fn name_width(servers: &[Assessment<'_>]) -> usize {
    show::name_width(servers.iter().map(|assessment| &*assessment.examination.server.name).chain(["server"]))
}

fn show_table(servers: &[Assessment<'_>], rules: &[ProfileRules<'_>]) -> Result<()> {
    let width = name_width(servers);
    out!("\n{}", bold("Tools that only read will run without asking. Each call of the others will ask you first."));
    out!("  {}", dim(format!("{:width$}  {:<10}  reads  others  can touch", "server", "version")));
    for assessment in servers {
        out!("{}", row(assessment, width));
    }
    show_names(
        "These count as reads, though neither their names nor their servers say so:",
        servers,
        &dialog::is_guessed_read,
    )?;
    let heading = "The wording of these varies, which will not block them. The model reads only today's text:";
    show_names(heading, servers, &|_, item| item.is_approved && item.varies())?;
    for rules in rules {
        out!("{}: to ask you less often, Toolweir adds rules: {}", bold(visible(rules.server)), rules.summary);
    }
    Ok(())
}

fn row(assessment: &Assessment<'_>, width: usize) -> String {
    let (examination, server) = (assessment.examination, assessment.as_answered());
    let name = show::padded(&server.name, width);
    if !assessment.items().iter().any(|item| item.is_approved) {
        return format!("  {name}  {}", warn("is left out"));
    }
    let version = match examination.code_changes().packages {
        Some(PackageChange::First { version, .. }) => visible(&version).into_owned(),
        _ => "-".into(),
    };
    let ToolsByEffect { reads, writes, either } = ToolsByEffect::of(&server);
    let number_of = |is_such: fn(&Item<'_>) -> bool| assessment.items().iter().filter(|item| is_such(item)).count();
    let (left, noted) =
        (number_of(|item| !item.is_approved), number_of(|item| item.is_approved && !item.notes.is_empty()));
    let remarks = [
        (!either.is_empty()).then(|| format!("{} judged call by call", either.len())),
        server.pins.instructions.is_some().then(|| "has instructions".into()),
        (noted > 0).then(|| format!("notes on {}", count(noted, "item"))),
        (left > 0).then(|| format!("{left} left out")),
    ];
    let remarks = Vec::from_iter(remarks.into_iter().flatten()).join(", ");
    let remarks = if remarks.is_empty() { remarks } else { dim(format!(" ({remarks})")) };
    let (access, others) = (ServerAccess::in_brief(&server.settings), writes.len() + either.len());
    format!("  {name}  {version:<10}  {:>5}  {others:>6}  {}{remarks}", reads.len(), visible(&access))
}

/// Lists some items of all servers in running text, each server's after its name.
fn show_names(
    heading: &str,
    servers: &[Assessment<'_>],
    is_wanted: &dyn Fn(&Assessment<'_>, &Item<'_>) -> bool,
) -> Result<()> {
    let mut words = Vec::new();
    for assessment in servers {
        let wanted = assessment.items().iter().filter(|item| is_wanted(assessment, item));
        let mut names = Vec::from_iter(wanted.map(|item| visible(item.name()).into_owned()));
        if let Some(first) = names.first_mut() {
            first.insert_str(0, &format!("{}: ", visible(&assessment.examination.server.name)));
        }
        words.extend(names);
    }
    if !words.is_empty() {
        out!("{heading}\n{}", wrap_words(words, "  "));
    }
    Ok(())
}
