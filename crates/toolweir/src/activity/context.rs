//! `toolweir context`.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use clap::{Args, Subcommand};
use jiff::tz::TimeZone;
use serde_json::{Value, json};
use toolweir_inspect::hidden::{visible, visible_json};
use toolweir_store::audit::{Durability, Event, Writer};
use toolweir_store::contexts::Summary;
use toolweir_store::{Agreed, Places, State, resolve_path};

use crate::Status;
use crate::serve::http::principal_of;
use crate::terminal::{bad, bold, count, dim, out};

const SHOWN: u32 = 10;

#[derive(Args)]
#[command(
    args_conflicts_with_subcommands = true,
    after_help = "\
Examples:
  toolweir context
  toolweir context reset
  toolweir context clear memory"
)]
pub struct Options {
    /// Show only this context [default: the most recent ones]
    #[arg(env = "TOOLWEIR_CONTEXT")]
    name: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Forget what a context has read. Do this only once its conversation is over
    Reset(Chosen),
    /// Dismiss a context's injection findings, so that its standing permissions hold again
    Dismiss(Chosen),
    /// Trust again what a server stored while the model had read untrusted content
    Clear {
        server: String,
        /// Only this path
        path: Option<PathBuf>,
    },
    /// Take back what you said to remember about a server, and its confirmed folders
    Forget {
        server: String,
        /// Only for this token; `default` is yourself [default: for everyone]
        #[arg(long, value_name = "NAME")]
        token: Option<String>,
    },
}

#[derive(Args)]
struct Chosen {
    /// [default: the most recent one]
    #[arg(env = "TOOLWEIR_CONTEXT")]
    name: Option<String>,
}

pub fn run(places: &Places, options: &Options) -> Result<Status> {
    let state = State::open(&places.state)?;
    let find = |name: &Option<String>| -> Result<Summary> {
        let found = state
            .contexts(u32::MAX)?
            .into_iter()
            .find(|context| name.as_ref().is_none_or(|name| *name == context.name));
        found.context("there is no such context. `toolweir context` lists the recent ones")
    };
    let done = match &options.action {
        None => {
            return show(
                &state,
                &if options.name.is_some() { vec![find(&options.name)?] } else { state.contexts(SHOWN)? },
                options.json,
            );
        }
        Some(Action::Reset(Chosen { name })) => find(name)
            .and_then(|context| Ok(state.reset(&context.name).map(|()| format!("Reset {}.", context.name))?))?,
        Some(Action::Dismiss(Chosen { name })) => {
            format!("Dismissed {}.", count(state.dismiss_findings(&find(name)?.name)?, "finding"))
        }
        Some(Action::Clear { server, path }) => {
            let path = path.as_deref().map(|path| resolve_path(&std::path::absolute(path)?)).transpose()?;
            format!("Cleared {} of {server}.", count(state.clear_taint(server, path.as_deref())?, "mark"))
        }
        Some(Action::Forget { server, token }) => {
            let principal = token.as_deref().map(|name| principal_of(&state, name)).transpose()?;
            format!("Forgot {} about {server}.", count(state.forget_agreements(principal.as_ref(), server)?, "answer"))
        }
    };
    let event =
        Event { verdict: "notice".into(), reason: "context".into(), detail: done.as_str().into(), ..Event::default() };
    Writer::new(&places.state, u64::MAX).record(&event, Durability::Written)?;
    out!("{}", visible(&done));
    Ok(Status::Fine)
}

pub fn to_json(state: &State, contexts: &[Summary]) -> Result<Value> {
    let agreements = |context: &str| {
        state.agreements(context).map(|all| {
            all.iter()
                .map(|Agreed { principal, kind, server, subject }| json!({"principal": principal.to_string(), "kind": kind, "server": server, "subject": subject}))
                .collect::<Vec<_>>()
        })
    };
    let describe = |Summary { name, client, touched_at, labels }: &Summary| {
        let labels: Vec<_> = labels.iter().map(|(kind, server, tool, since)| json!({"kind": kind, "server": server, "tool": tool, "since": since.to_string()})).collect();
        Ok(
            json!({"name": name, "client": client, "last_used": touched_at.to_string(), "labels": labels, "remembered": agreements(name)?}),
        )
    };
    let stored: Vec<_> =
        state.tainted()?.into_iter().map(|(server, path)| json!({"server": server, "path": path})).collect();
    Ok(
        json!({"contexts": contexts.iter().map(describe).collect::<Result<Vec<_>>>()?, "remembered": agreements("")?, "untrusted_stores": stored}),
    )
}

fn show(state: &State, contexts: &[Summary], as_json: bool) -> Result<Status> {
    if as_json {
        out!("{}", visible_json(&to_json(state, contexts)?.to_string()));
        return Ok(Status::Fine);
    }
    let local = |time: &jiff::Timestamp| TimeZone::system().to_datetime(*time).strftime("%F %R").to_string();
    let show_agreements = |context: &str| -> Result<()> {
        for Agreed { principal, kind, server, subject } in
            state.agreements(context)?.iter().filter(|agreed| agreed.kind != "dismissed")
        {
            let verb = [("accepts", "may be read after private data from"), ("host", "may be sent to")]
                .into_iter()
                .find(|(known, _)| known == kind)
                .map_or("may use", |(_, verb)| verb);
            let whose = principal.token_name().map(|name| format!(", for the token {name}")).unwrap_or_default();
            out!("  allowed    {}", visible(&format!("{server} {verb} {subject}{whose}")));
        }
        Ok(())
    };
    if contexts.is_empty() {
        out!("No model has read anything through Toolweir yet.");
    }
    for context in contexts {
        out!("{}  {}", bold(visible(&context.name)), dim(format!("last used {}", local(&context.touched_at))));
        let labels: Vec<_> = context.labels.iter().filter(|(kind, ..)| kind != "used").collect();
        for (kind, server, tool, since) in &labels {
            let kind = if kind == "finding" { bad("injection ") } else { format!("{kind:<10}") };
            out!("  {kind} {}  {}", visible(&format!("from {server}, by {tool}")), dim(local(since)));
        }
        if labels.is_empty() {
            out!("  nothing private, nothing untrusted");
        }
        show_agreements(&context.name)?;
    }
    if !state.agreements("")?.is_empty() {
        out!("\n{}", bold("Always"));
        show_agreements("")?;
    }
    for (position, (server, path)) in state.tainted()?.iter().enumerate() {
        if position == 0 {
            out!("\n{} {}", bold("Written after untrusted content"), dim("(toolweir context clear SERVER)"));
        }
        out!("  {}: {}", visible(server), if path.is_empty() { "its whole store".into() } else { visible(path) });
    }
    Ok(Status::Fine)
}
