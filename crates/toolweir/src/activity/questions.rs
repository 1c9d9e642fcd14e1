//! `toolweir pending`, `allow` and `deny`.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, bail};
use toolweir_inspect::hidden::{visible, visible_json};
use toolweir_store::answers::{Answer, Channel, Outcome};
use toolweir_store::audit::{Durability, Writer};
use toolweir_store::queue::{Kind, Pending, Remember};
use toolweir_store::{Places, State};
use toolweir_wire::{Doc, Object, array};

use crate::terminal::{ask, bold, dim, out};
use crate::{Status, question};

pub fn list(places: &Places, as_json: bool) -> Result<Status> {
    let pending = State::open(&places.state)?.pending()?;
    if as_json {
        out!("{}", visible_json(&array(pending.iter().map(to_json))));
    } else if pending.is_empty() {
        out!("Nothing is waiting for you.");
    } else {
        pending.iter().try_for_each(|pending| show(places, pending))?;
    }
    Ok(Status::Fine)
}

/// Shows each question as it comes, and takes the answer.
pub fn watch(places: &Places) -> Result<Status> {
    let (state, mut seen) = (State::open(&places.state)?, HashSet::new());
    out!("{}", dim("Waiting for questions. Press Ctrl-C to end."));
    loop {
        let mut open = state.pending()?;
        open.sort_by_key(|pending| (pending.entry.kind != Kind::Finding, !pending.is_awaited));
        let Some(pending) = open.into_iter().find(|pending| seen.insert(pending.id.clone())) else {
            std::thread::sleep(Duration::from_millis(150));
            continue;
        };
        // What was typed before the question was shown is no answer to it.
        let _ = rustix::termios::tcflush(std::io::stdin(), rustix::termios::QueueSelector::IFlush);
        show(places, &pending)?;
        let (prompt, yeses): (_, &[_]) = match pending.entry.kind {
            // A habitual `y` must not dismiss an alarm.
            Kind::Finding => {
                ("Type `dismiss` if it is a false alarm, or `n` if it is an attack. [Enter leaves it]", &["dismiss"])
            }
            Kind::Host | Kind::Root => ("Allow from now on? [y, n; Enter leaves it]", &["y"]),
            _ if pending.entry.can_last.is_empty() => ("Allow? [y, n; Enter leaves it]", &["y"]),
            _ => ("Allow? [y, n, context, always; Enter leaves it]", &["y", "context", "always"]),
        };
        match ask(prompt)?.trim() {
            answer if answer == "n" || yeses.contains(&answer) => {
                _ = self::answer(places, &pending.id, answer != "n", Some(answer))?
            }
            _ => out!("Left in the queue."),
        }
    }
}

pub fn to_json(Pending { id, asked_at, entry, is_awaited }: &Pending) -> String {
    let object = Object::new()
        .string("id", id)
        .string("server", &entry.server)
        .string("tool", &entry.tool)
        .raw("arguments", &entry.arguments);
    object
        .string("reason", &entry.reason)
        .string("remembering", &entry.lasting())
        .string("kind", entry.kind.as_str())
        .raw("waiting", is_awaited.to_string())
        .string("context", &entry.context)
        .string("principal", &entry.principal.to_string())
        .string("asked_at", &asked_at.to_string())
        .finish()
}

pub fn show(places: &Places, pending: &Pending) -> Result<()> {
    let Pending { id, asked_at, entry, .. } = pending;
    let minutes = jiff::Timestamp::now().duration_since(*asked_at).as_mins();
    let age: String = if minutes < 1 { "just now".into() } else { format!("{minutes} min ago") };
    let whose =
        entry.principal.token_name().map(|name| format!("for the token {}, ", visible(name))).unwrap_or_default();
    out!("{}  {}  {}\n  {}", bold(id), bold(visible(&entry.title())), dim(whose + &age), visible(&entry.reason));
    for (name, value) in Doc::parse(entry.arguments.as_str())?.root().members() {
        out!(
            "    {}: {}",
            visible(name.escaped().unwrap_or_default()),
            visible_json(&value.pretty()).replace('\n', "\n    ")
        );
    }
    if let Some(status) = question::call_status(places, pending) {
        out!("  {status}");
    }
    let next = match entry.kind {
        Kind::Host | Kind::Root => format!("toolweir allow {id}  (from now on)  |  toolweir deny {id}"),
        Kind::Review => "toolweir review".into(),
        Kind::Notice => format!("toolweir allow {id}  (dismisses it)"),
        Kind::Finding => format!("toolweir allow {id}  (a false alarm: dismisses it for good)  |  toolweir deny {id}"),
        _ if !entry.can_last.is_empty() => {
            format!("toolweir allow {id} [--remember context|always]  |  toolweir deny {id}")
        }
        _ => format!("toolweir allow {id}  |  toolweir deny {id}"),
    };
    out!("  {}\n", dim(next));
    Ok(())
}

pub fn find(state: &State, id: &str) -> Result<Option<Pending>> {
    let mut matches = state.pending()?.into_iter().filter(|pending| id.len() >= 3 && pending.id.starts_with(id));
    let found = matches.next();
    if matches.next().is_some() {
        bail!("several questions have an id that starts with `{id}`. Give more of it");
    }
    Ok(found)
}

pub fn answer(places: &Places, id: &str, allowed: bool, remember: Option<&str>) -> Result<Status> {
    let outcome = settle(places, id, allowed, remember.and_then(Remember::parse), Channel::CommandLine)?;
    out!("{}", visible(outcome.as_ref().unwrap_or_else(|why| why)));
    Ok(Status::failed_if(outcome.is_err()))
}

/// Answers the question whose id starts with `id`. Either way the inner result is a sentence for the user.
pub fn settle(
    places: &Places,
    id: &str,
    allowed: bool,
    remember: Option<Remember>,
    channel: Channel,
) -> Result<Result<String, String>> {
    let (state, mut log) = (State::open(&places.state)?, Writer::new(&places.state, u64::MAX));
    let outcome = match find(&state, id)? {
        Some(pending) => {
            let answer = Answer { id: &pending.id, allowed, remember, channel };
            state.answer(places, answer, |event| log.record(event, Durability::Written))?
        }
        None => Outcome::NotWaiting,
    };
    Ok(match outcome {
        Outcome::Settled { entry, summary, is_awaited } => match question::how_to_repeat(places, &entry) {
            Some(advice) if allowed && !is_awaited => Ok(format!("{summary} Nothing has run yet: {advice}.")),
            _ => Ok(summary),
        },
        Outcome::NotWaiting => Err(format!(
            "No question with the id `{id}` is waiting: it may have been answered already, or its call was cancelled. See `toolweir pending`."
        )),
        Outcome::NeedsReview { server } => {
            Err(format!("A change must be seen before it is approved. Run `toolweir review '{server}'`."))
        }
    })
}
