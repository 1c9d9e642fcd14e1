//! The queue's cards. The page knows no kind of question: it shows the words and the answers that it is given here.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};
use toolweir_store::answers::Channel;
use toolweir_store::queue::{Entry, Kind, Pending, Remember};
use toolweir_wire::{Digest, Doc, Json};

use super::Console;
use super::offer::{self, Offers};
use crate::activity::questions;
use crate::leaves::{leaves, unambiguous};
use crate::question;

const LONGEST_POLL: Duration = Duration::from_secs(3);
/// Arguments with more values than this are shown as JSON, one row each, since a row for each value would stall the page.
const MOST_ROWS: usize = 200;
const POLL: Duration = Duration::from_millis(100);

/// The cards, once anything that they show may differ from what the page has. Null if nothing does for a while.
pub async fn when_changed(console: &Console, known: &str) -> Result<Value> {
    let start = Instant::now();
    while start.elapsed() < LONGEST_POLL {
        console.seen.set(Some(Instant::now()));
        let pending = console.state.pending()?;
        let version = version(console, &pending);
        if version != known {
            let offers = Offers::new(&console.places, &console.state);
            let cards = pending.iter().map(|pending| card(console, &offers, pending)).collect::<Result<Vec<_>>>()?;
            return Ok(json!({"known": version, "questions": cards}));
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(Value::Null)
}

/// A digest of all that the cards depend on: the questions, their contexts and the config.
fn version(console: &Console, pending: &[Pending]) -> String {
    let questions: Vec<_> =
        pending.iter().map(|pending| (&pending.id, pending.is_awaited, &pending.entry.context)).collect();
    let contexts: BTreeSet<_> = pending.iter().map(|pending| &pending.entry.context).collect();
    let holdings = contexts.into_iter().filter_map(|name| console.state.holdings_of(name).ok());
    let labels: Vec<_> =
        holdings.map(|holdings| (holdings.private, holdings.untrusted, holdings.is_suspended)).collect();
    Digest::of(&[format!("{:?}", (questions, labels, console.places.stamp())).as_bytes()]).short(16)
}

fn card(console: &Console, offers: &Offers<'_>, pending: &Pending) -> Result<Value> {
    let Pending { id, asked_at, entry, is_awaited } = pending;
    let (arguments, holdings) =
        (Doc::parse(entry.arguments.as_str())?, console.state.holdings_of(&entry.context).unwrap_or_default());
    let (mut answers, rule) = (answers(entry), offers.rule_for(pending));
    answers.extend(rule.as_ref().map(|rule| {
        choice("Allow, and add the rule", "lesser", "", json!({"allow": true, "rule": fingerprint(&rule.when)}))
    }));
    let caller = match entry.principal.token_name() {
        Some(name) => Some(format!("For the token {name}")),
        None => Some(format!("In the context {}", entry.context)).filter(|_| !entry.context.is_empty()),
    };
    Ok(json!({
        "id": id, "time": asked_at.to_string(), "kind": entry.kind.as_str(), "server": entry.server, "title": title(entry),
        "reason": entry.reason, "arguments": rows(arguments.root()), "caller": caller, "answers": answers, "lasting": entry.lasting(),
        "waiting": is_awaited, "status": question::call_status(&console.places, pending), "alarm": entry.kind == Kind::Finding,
        "rule": rule.map(|rule| json!({"words": rule.words, "when": rule.when})),
        "private": holdings.private, "untrusted": holdings.untrusted_servers().into_iter().collect::<Vec<_>>(),
    }))
}

/// A row for each value, however deep, so that a long one hides no other. As text, so that the page rounds no number.
fn rows(arguments: Json<'_>) -> Vec<Value> {
    if arguments.members().next().is_none() {
        return Vec::new();
    }
    let leaves = leaves(arguments, |_| false);
    if leaves.len() <= MOST_ROWS {
        return leaves.into_iter().map(|(path, (_, text))| json!([path, text])).collect();
    }
    let text = |value: Json<'_>| value.as_str().map_or_else(|| value.pretty(), |text| unambiguous(&text));
    arguments.members().map(|(name, value)| json!([name.as_str(), text(value)])).collect()
}

fn title(entry: &Entry) -> String {
    match entry.kind {
        Kind::Finding => "a result looks like an attack".into(),
        Kind::Host => format!("may it reach {} from now on?", entry.tool),
        Kind::Root => format!("may it use {} from now on?", entry.tool),
        _ if entry.tool.is_empty() => entry.kind.as_str().into(),
        _ => entry.tool.clone(),
    }
}

/// The buttons. A label says how long its answer lasts, and a kind that is not named here promises nothing about that.
fn answers(entry: &Entry) -> Vec<Value> {
    let (yes, no) = (json!({"allow": true}), json!({"allow": false}));
    let allow = match entry.kind {
        // A habitual `y` must not dismiss an alarm.
        Kind::Finding => {
            return vec![
                choice("It is an attack", "main", "n", no),
                choice("False alarm: dismiss it for good", "lesser", "", yes),
            ];
        }
        Kind::Notice => return vec![choice("Dismiss", "main", "y", yes)],
        Kind::Review => return vec![choice("Review", "main", "", Value::Null), choice("Dismiss", "", "n", no)],
        Kind::Call | Kind::File => "Allow once",
        kind if [Kind::Host, Kind::Root].contains(&kind) => "Allow from now on",
        _ => "Allow",
    };
    let mut answers = vec![choice(allow, "main", "y", yes), choice("Deny", "", "n", no)];
    if entry.kind == Kind::Call && !entry.can_last.is_empty() {
        let spans = [("Allow in this context", Remember::Context), ("Allow always", Remember::Always)];
        answers.extend(
            spans.map(|(label, span)| choice(label, "lesser", "", json!({"allow": true, "remember": span.as_str()}))),
        );
    }
    answers
}

/// `sends` is what the page posts back as the answer. Null opens the server's review instead.
fn choice(label: &str, style: &str, key: &str, sends: Value) -> Value {
    json!({"label": label, "style": style, "key": key, "sends": sends})
}

fn fingerprint(condition: &str) -> String {
    Digest::of(&[condition.as_bytes()]).short(16)
}

/// Takes an answer, and returns a sentence about what it did. A rule is added only if it is the one that was shown.
pub fn answer(console: &Console, asked: &Value) -> Result<String> {
    let Console { places, state, .. } = console;
    let pending = state.pending()?.into_iter().find(|pending| asked["id"] == pending.id.as_str());
    let pending =
        pending.context("That question is no longer open: it was answered elsewhere, or its call was cancelled. Your answer changed nothing")?;
    let is_allowed = asked["allow"] == true;
    let rule = asked.get("rule").filter(|_| is_allowed).map(|shown| {
        let rule = Offers::new(places, state).rule_for(&pending).filter(|rule| *shown == fingerprint(&rule.when));
        rule.context("That rule is no longer on offer, so nothing was allowed or added. Look at the question again")
    });
    let (rule, remember) = (rule.transpose()?, asked["remember"].as_str().and_then(Remember::parse));
    let said =
        questions::settle(places, &pending.id, is_allowed, remember, Channel::Console)?.map_err(|why| anyhow!(why))?;
    let Some(rule) = rule else { return Ok(said) };
    Ok(match offer::accept(places, &pending.entry, &rule) {
        Ok(()) => format!("{said} The rule was added to {}: {}", places.config.display(), rule.words),
        Err(error) => format!("{said} But adding the rule failed: {error:#}."),
    })
}
