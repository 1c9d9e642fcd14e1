//! `toolweir pending`, `allow` and `deny`.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use toolweir_admin::questions::{Choice, UserReply, call_status, choices, headline};
use toolweir_admin::text::as_sentence;
use toolweir_admin::{Admin, AdminError};
use toolweir_inspect::hidden::{visible, visible_json};
use toolweir_store::answers::AnswerChannel;
use toolweir_store::queue::{EntryKind, PendingEntry};
use toolweir_wire::{Doc, Object, array};

use crate::Status;
use crate::terminal::{ask, bold, dim, out};

const POLL: Duration = Duration::from_millis(150);

pub async fn list(admin: &Admin, as_json: bool) -> Result<Status> {
    let questions = admin.questions().await?;
    if as_json {
        out!("{}", visible_json(&array(questions.iter().map(to_json))));
        return Ok(Status::Fine);
    }
    if questions.is_empty() {
        out!("Nothing is waiting for you.");
    }
    for pending in &questions {
        show_question(admin, pending)?;
        out!("  To answer, run one of these:");
        for Choice { label, reply, .. } in choices(&pending.entry) {
            out!("    {:<46}{}", command_for(&pending.id, reply.as_ref()), dim(format!("# {label}")));
        }
        out!();
    }
    Ok(Status::Fine)
}

/// Shows each question as it comes, and takes the answer.
pub async fn watch(admin: &Admin) -> Result<Status> {
    let mut seen = HashSet::new();
    out!("{}", dim("Waiting for questions. Press Ctrl-C to end."));
    loop {
        let mut questions = admin.questions().await?;
        questions.sort_by_key(|pending| (pending.entry.kind != EntryKind::Finding, !pending.is_awaited));
        let Some(pending) = questions.into_iter().find(|pending| seen.insert(pending.id.clone())) else {
            tokio::time::sleep(POLL).await;
            continue;
        };
        // What was typed before the question was shown is no answer to it.
        let _ = rustix::termios::tcflush(std::io::stdin(), rustix::termios::QueueSelector::IFlush);
        show_question(admin, &pending)?;
        let choices = choices(&pending.entry);
        for choice in &choices {
            match word_for(choice) {
                Some(word) => out!("    {word:<9}{}", choice.label),
                None => out!("    To see the change, run `toolweir review`."),
            }
        }
        let typed = ask(&format!("{} {}", bold("Your answer?"), dim("[Enter: decide later]")))?;
        match choices.into_iter().find(|choice| word_for(choice) == Some(&typed)).and_then(|choice| choice.reply) {
            Some(reply) => _ = answer(admin, &pending.id, &reply).await?,
            None => out!("Not answered. `toolweir pending` still lists it."),
        }
        out!();
    }
}

/// A question that cannot be answered is a failure, and not a mistake in usage.
pub async fn answer(admin: &Admin, id: &str, reply: &UserReply) -> Result<Status> {
    let (said, status) = match admin.answer(id, reply, AnswerChannel::CommandLine).await {
        Ok(effect) => (effect, Status::Fine),
        Err(error @ (AdminError::NoQuestion(_) | AdminError::NeedsReview { .. })) => {
            (as_sentence(error), Status::Failed)
        }
        Err(error) => return Err(error.into()),
    };
    out!("{}", visible(&said));
    Ok(status)
}

/// The command that gives a reply, or that opens the review.
fn command_for(id: &str, reply: Option<&UserReply>) -> String {
    match reply {
        Some(UserReply::YesAndRemember(span)) => format!("toolweir allow {id} --remember {}", span.as_str()),
        Some(UserReply::No) => format!("toolweir deny {id}"),
        Some(_) => format!("toolweir allow {id}"),
        None => "toolweir review".into(),
    }
}

/// What the user types into `pending --watch` to choose this.
fn word_for(choice: &Choice) -> Option<&'static str> {
    Some(match choice.reply.as_ref()? {
        UserReply::YesAndRemember(span) => span.as_str(),
        UserReply::No => "n",
        _ if choice.is_routine => "y",
        _ => "dismiss",
    })
}

fn show_question(admin: &Admin, pending: &PendingEntry) -> Result<()> {
    let PendingEntry { id, asked_at, entry, .. } = pending;
    let minutes = jiff::Timestamp::now().duration_since(*asked_at).as_mins();
    let age: String = if minutes < 1 { "just now".into() } else { format!("{minutes} min ago") };
    let whose =
        entry.principal.token_name().map(|name| format!("for the token {}, ", visible(name))).unwrap_or_default();
    let separator = if [EntryKind::Call, EntryKind::File].contains(&entry.kind) { "/" } else { ": " };
    let title = [entry.server.as_str(), separator, &headline(entry)].concat();
    out!("{}  {}  {}\n  {}", bold(id), bold(visible(&title)), dim(whose + &age), visible(&entry.reason));
    for (name, value) in Doc::parse(entry.arguments.as_str())?.root().members() {
        let value = visible_json(&value.pretty()).replace('\n', "\n    ");
        out!("    {}: {value}", visible(name.escaped().unwrap_or_default()));
    }
    if let Some(status) = call_status(&admin.places, pending) {
        out!("  {status}");
    }
    if !entry.can_last.is_empty() {
        out!("  If you allow it for longer than this call: {}.", visible(&entry.describe_remembering()));
    }
    Ok(())
}

fn to_json(PendingEntry { id, asked_at, entry, is_awaited }: &PendingEntry) -> String {
    Object::new()
        .string("id", id)
        .string("server", &entry.server)
        .string("tool", &entry.tool)
        .raw("arguments", &entry.arguments)
        .string("reason", &entry.reason)
        .string("remembering", &entry.describe_remembering())
        .string("kind", entry.kind.as_str())
        .raw("waiting", is_awaited.to_string())
        .string("context", &entry.context)
        .string("principal", &entry.principal.to_string())
        .string("asked_at", &asked_at.to_string())
        .finish()
}
