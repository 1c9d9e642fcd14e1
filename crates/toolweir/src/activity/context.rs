//! `toolweir context`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, Subcommand};
use jiff::tz::TimeZone;
use serde_json::{Value, json};
use toolweir_admin::Admin;
use toolweir_inspect::hidden::{visible, visible_json};
use toolweir_store::contexts::{ContextSummary, Label, LabelKind};
use toolweir_store::grants::StoredGrant;
use toolweir_store::resolve_path;
use toolweir_store::untrusted_writes::UntrustedWrite;

use crate::Status;
use crate::terminal::{bad, bold, dim, out};

/// How many of the most recent contexts are listed.
const SHOWN: u32 = 10;

#[derive(Args)]
#[command(
    args_conflicts_with_subcommands = true,
    after_help = "\
A context is Toolweir's record of one conversation: whether its model has read private data, and whether it has read \
untrusted text, which anyone could have written. Toolweir decides by that record when to ask you.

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
    action: Option<ContextCommand>,
}

#[derive(Subcommand)]
enum ContextCommand {
    /// Forget what a context has read. Do this only once its conversation is over
    Reset(ContextName),
    /// Declare a context's suspected injections false alarms, so that your rules and remembered answers apply again
    Dismiss(ContextName),
    /// Trust again what a model wrote to a server after it had read untrusted text
    Clear {
        /// The server that stored it
        server: String,
        /// Only this path
        path: Option<PathBuf>,
    },
    /// Take back your lasting answers about a server, and the project folders that you let it use
    Forget {
        /// The server that the answers are about
        server: String,
        /// Only for this token; `default` is yourself [default: for everyone]
        #[arg(long, value_name = "NAME")]
        token: Option<String>,
    },
}

#[derive(Args)]
struct ContextName {
    /// The context's name [default: the most recent one]
    #[arg(env = "TOOLWEIR_CONTEXT")]
    name: Option<String>,
}

pub async fn run(admin: &Admin, options: &Options) -> Result<Status> {
    let done = match &options.action {
        None => return show(admin, options).await,
        Some(ContextCommand::Reset(ContextName { name })) => admin.reset_context(name.as_deref()).await?,
        Some(ContextCommand::Dismiss(ContextName { name })) => admin.dismiss_findings(name.as_deref()).await?,
        Some(ContextCommand::Clear { server, path }) => {
            let path = path.as_deref().map(|path| resolve_path(&std::path::absolute(path)?)).transpose()?;
            admin.trust_stored_data(server, path.as_deref()).await?
        }
        Some(ContextCommand::Forget { server, token }) => admin.forget_answers(server, token.as_deref()).await?,
    };
    out!("{}", visible(&done));
    Ok(Status::Fine)
}

async fn show(admin: &Admin, options: &Options) -> Result<Status> {
    let summaries = match &options.name {
        Some(name) => vec![admin.find_context(Some(name)).await?],
        None => admin.store.recent_contexts(SHOWN).await?,
    };
    let mut contexts = Vec::new();
    for summary in summaries {
        let answers = admin.store.grants(Some(&summary.name)).await?;
        contexts.push((summary, answers));
    }
    let report = ContextReport {
        contexts,
        lasting_answers: admin.store.grants(None).await?,
        untrusted: admin.store.untrusted_writes().await?,
    };
    if options.json {
        out!("{}", visible_json(&report.to_json().to_string()));
    } else {
        report.print()?;
    }
    Ok(Status::Fine)
}

struct ContextReport {
    /// Each with the answers that last as long as it does.
    contexts: Vec<(ContextSummary, Vec<StoredGrant>)>,
    lasting_answers: Vec<StoredGrant>,
    untrusted: Vec<UntrustedWrite>,
}

impl ContextReport {
    fn to_json(&self) -> Value {
        let answers = |answers: &[StoredGrant]| {
            let describe = |StoredGrant { principal, kind, server, subject }: &StoredGrant| {
                let principal = principal.to_string();
                json!({"principal": principal, "kind": kind.as_str(), "server": server, "subject": subject})
            };
            answers.iter().map(describe).collect::<Value>()
        };
        let contexts = self.contexts.iter().map(|(context, remembered)| {
            let labels = context.labels.iter().map(|Label { kind, server, tool, since }| {
                json!({"kind": kind.as_str(), "server": server, "tool": tool, "since": since.to_string()})
            });
            json!({
                "name": context.name,
                "client": context.client,
                "last_used": context.touched_at.to_string(),
                "labels": labels.collect::<Value>(),
                "remembered": answers(remembered),
            })
        });
        let untrusted = self.untrusted.iter().map(|UntrustedWrite { server, path }| {
            let path = path.as_deref().map(Path::to_string_lossy).unwrap_or_default();
            json!({"server": server, "path": path})
        });
        json!({
            "contexts": contexts.collect::<Value>(),
            "remembered": answers(&self.lasting_answers),
            "untrusted_stores": untrusted.collect::<Value>(),
        })
    }

    fn print(&self) -> Result<()> {
        if self.contexts.is_empty() {
            out!("No model has read anything through Toolweir yet.");
        }
        for (context, answers) in &self.contexts {
            print_context(context)?;
            print_answers(answers)?;
        }
        if !self.lasting_answers.is_empty() {
            out!("\n{} {}", bold("Always"), dim("(to take these back: toolweir context forget SERVER)"));
            print_answers(&self.lasting_answers)?;
        }
        if !self.untrusted.is_empty() {
            let title = "Counted as untrusted, since a model wrote it after reading untrusted text";
            out!("\n{} {}", bold(title), dim("(to trust it again: toolweir context clear SERVER)"));
        }
        for UntrustedWrite { server, path } in &self.untrusted {
            let place = path.as_deref().map_or("all that it stores".into(), Path::to_string_lossy);
            out!("  {}: {}", visible(server), visible(&place));
        }
        Ok(())
    }
}

fn print_context(context: &ContextSummary) -> Result<()> {
    let local = |time: &jiff::Timestamp| TimeZone::system().to_datetime(*time).strftime("%F %R").to_string();
    out!("{}  {}", bold(visible(&context.name)), dim(format!("last used {}", local(&context.touched_at))));
    let labels: Vec<_> = context.labels.iter().filter(|label| label.kind != LabelKind::Used).collect();
    for Label { kind, server, tool, since } in &labels {
        let kind = if *kind == LabelKind::Finding { bad("injection ") } else { format!("{:<10}", kind.as_str()) };
        out!("  {kind} {}  {}", visible(&format!("from {server}, by {tool}")), dim(local(since)));
    }
    if labels.is_empty() {
        out!("  Its model has read nothing private and nothing untrusted.");
    }
    Ok(())
}

fn print_answers(answers: &[StoredGrant]) -> Result<()> {
    for StoredGrant { principal, kind, server, subject } in answers {
        let whose = principal.token_name().map(|name| format!(", for the token {name}")).unwrap_or_default();
        out!("  allowed    {}", visible(&(kind.describe(server, subject) + &whose)));
    }
    Ok(())
}
