//! The queue's cards. The page knows no kind of question: it shows the words and the answers that it is given here.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use toolweir_admin::Admin;
use toolweir_admin::questions::{Choice, RuleOffers, UserReply, call_status, choices, headline};
use toolweir_admin::text::leaves::{leaves, unambiguous};
use toolweir_store::answers::AnswerChannel;
use toolweir_store::queue::{EntryKind, PendingEntry, Remember};
use toolweir_wire::{Doc, Json};

const LONGEST_POLL: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(100);

/// Arguments with more values than this are shown as JSON, one row each, since a row for each value would stall the page.
const MOST_ROWS: usize = 200;

#[derive(Deserialize)]
pub struct Poll {
    /// The version of the cards that the page has.
    #[serde(default)]
    known: String,
}

/// What the page posts when a button is pressed: the question's id, and that button's `sends`.
#[derive(Deserialize)]
pub struct GivenAnswer {
    id: String,
    allow: bool,
    remember: Option<String>,
    rule: Option<String>,
}

/// Waits until anything that the cards show may differ from what the page has. Null if nothing does for a while.
pub async fn cards_when_changed(admin: &Admin, Poll { known }: Poll) -> Result<Value> {
    let start = Instant::now();
    while start.elapsed() < LONGEST_POLL {
        let questions = admin.questions().await?;
        let version = version(admin, &questions).await?;
        if version != known {
            let (offers, mut cards) = (RuleOffers::new(admin), Vec::new());
            for pending in &questions {
                cards.push(card(admin, &offers, pending).await?);
            }
            return Ok(json!({"known": version, "questions": cards}));
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(Value::Null)
}

/// Takes an answer, and returns a sentence about what it did.
pub async fn answer(admin: &Admin, given: GivenAnswer) -> Result<String> {
    let reply = match (given.rule, given.remember.as_deref().and_then(Remember::parse)) {
        _ if !given.allow => UserReply::No,
        (Some(rule), _) => UserReply::YesAndAddRule(rule),
        (None, Some(span)) => UserReply::YesAndRemember(span),
        (None, None) => UserReply::Yes,
    };
    Ok(admin.answer(&given.id, &reply, AnswerChannel::Console).await?)
}

/// A hash of all that the cards depend on: the questions, their contexts and the config. It never leaves this process
/// but to come back from the page, so its form may change freely.
async fn version(admin: &Admin, questions: &[PendingEntry]) -> Result<String> {
    let ids: Vec<_> =
        questions.iter().map(|pending| (&pending.id, pending.is_awaited, &pending.entry.context)).collect();
    let mut labels = Vec::new();
    for name in questions.iter().map(|pending| &pending.entry.context).collect::<BTreeSet<_>>() {
        let context = admin.store.context_state(name).await?.unwrap_or_default();
        labels.push((context.private, context.untrusted, context.is_suspended));
    }
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one((ids, labels, admin.places.stamp()));
    Ok(format!("{hash:016x}"))
}

async fn card(admin: &Admin, offers: &RuleOffers<'_>, pending: &PendingEntry) -> Result<Value> {
    let PendingEntry { id, asked_at, entry, is_awaited } = pending;
    let arguments = Doc::parse(entry.arguments.as_str())?;
    let context = admin.store.context_state(&entry.context).await?.unwrap_or_default();
    let (mut choices, offered) = (choices(entry), offers.rule_for(pending).await);
    choices.extend(offered.as_ref().map(|offered| offered.choice()));
    let buttons: Value = choices.iter().enumerate().map(|(position, choice)| button(choice, position == 0)).collect();
    let caller = match entry.principal.token_name() {
        Some(name) => Some(format!("For the token {name}")),
        None => Some(format!("In the conversation {}", entry.context)).filter(|_| !entry.context.is_empty()),
    };
    Ok(json!({
        "id": id,
        "time": asked_at.to_string(),
        "server": entry.server,
        "title": headline(entry),
        "reason": entry.reason,
        "arguments": rows(arguments.root()),
        "caller": caller,
        "answers": buttons,
        "lasting": entry.describe_remembering(),
        "waiting": is_awaited,
        "status": call_status(&admin.places, pending),
        "alarm": entry.kind == EntryKind::Finding,
        "rule": offered.map(|offered| json!({"words": offered.rule.words, "when": offered.rule.when})),
        "private": context.private,
        "untrusted": Vec::from_iter(context.untrusted_servers()),
    }))
}

/// A row for each value, however deep, so that a long one hides no other. Values go as text, so that the page rounds no
/// number.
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

/// `sends` is what the page posts back as the answer. Null opens the server's review instead.
fn button(Choice { label, reply, is_routine }: &Choice, is_first: bool) -> Value {
    let sends = reply.as_ref().map(|reply| match reply {
        UserReply::Yes => json!({"allow": true}),
        UserReply::YesAndRemember(span) => json!({"allow": true, "remember": span.as_str()}),
        UserReply::YesAndAddRule(rule) => json!({"allow": true, "rule": rule}),
        UserReply::No => json!({"allow": false}),
    });
    let key = match reply {
        _ if !is_routine => "",
        Some(UserReply::No) => "n",
        _ => "y",
    };
    let style = match (is_first, is_routine) {
        (true, _) => "main",
        (false, true) => "",
        (false, false) => "lesser",
    };
    json!({"label": label, "style": style, "key": key, "sends": sends})
}
