//! `toolweir explain`: runs the gateway's own decision on a call that is never sent.

use std::rc::Rc;

use anyhow::{Context as _, Result, bail};
use clap::Args;
use toolweir_engine::{Caller, Engine};
use toolweir_inspect::hidden::visible;
use toolweir_policy::class::ClassOrigin;
use toolweir_policy::pins::offer::Offer;
use toolweir_policy::servers::catalog::Server;
use toolweir_policy::{Call, Facts, Method, Verdict, judge, rule_outcomes};
use toolweir_store::contexts::Identity;
use toolweir_store::{Places, State};
use toolweir_wire::{Doc, Json};

use crate::Status;
use crate::activity::questions;
use crate::terminal::{bad, bold, dim, good, out, warn};

#[derive(Args)]
#[command(after_help = "\
Examples:
  toolweir explain files/write_file '{\"path\": \"/home/me/notes/a.md\", \"content\": \"hi\"}'
  toolweir explain 3f9a1c")]
pub struct Options {
    /// SERVER/TOOL, or the id of a waiting question
    call: String,
    /// The arguments, as a JSON object
    #[arg(default_value = "{}")]
    arguments: String,
    /// Judge it in this context [default: the question's own, else an empty one]
    #[arg(long, env = "TOOLWEIR_CONTEXT", value_name = "NAME")]
    context: Option<String>,
}

pub fn run(places: &Places, options: &Options) -> Result<Status> {
    let engine = Engine::open(places.clone())?;
    let catalog = engine.catalog();
    let (path, arguments, context) = if options.call.contains('/') {
        (options.call.clone(), options.arguments.clone(), options.context.clone())
    } else {
        let pending = questions::find(&State::open(&places.state)?, &options.call)?;
        let entry = pending
            .with_context(|| format!("`{}` is neither SERVER/TOOL nor the id of a waiting question", options.call))?
            .entry;
        (format!("{}/{}", entry.server, entry.tool), entry.arguments, Some(entry.context))
    };
    let found = catalog
        .servers
        .values()
        .filter_map(|server| Some((server, path.strip_prefix(&server.name)?.strip_prefix('/')?)))
        .max_by_key(|(server, _)| server.name.len());
    let (server, name) = found.with_context(|| format!("`{path}` starts with the name of no configured server"))?;
    let arguments = Doc::parse(arguments).context("cannot read the arguments")?;
    if !arguments.root().is_object() {
        bail!("the arguments must be a JSON object, such as {{\"path\": \"/tmp/a\"}}");
    }

    out!("{}", bold(visible(&path)));
    with_facts(&engine, server, name, arguments.root(), context, report)?
}

/// Hands `work` the facts on which the gateway would judge a call, if the server still matches its pins. A `context`
/// that does not exist counts as an empty one.
pub fn with_facts<T>(
    engine: &Rc<Engine>,
    server: &Server,
    name: &str,
    arguments: Json<'_>,
    context: Option<String>,
    work: impl FnOnce(&Facts<'_>) -> T,
) -> Result<T> {
    let is_known = |name: &String| engine.with_state(|state| Ok(state.holdings_of(name).is_ok())) == Ok(true);
    let context = context.filter(is_known).map(|name| Caller::new(engine.clone(), Identity::Existing(name)));
    let mut holdings = context
        .as_ref()
        .map(Caller::holdings)
        .transpose()
        .map_err(|refusal| anyhow::anyhow!(refusal.text))?
        .unwrap_or_default()
        .as_ref()
        .clone();
    holdings.used.insert(server.name.clone());
    let context = context.unwrap_or_else(|| Caller::new(engine.clone(), Identity::Named(String::new())));
    let (offer, memory) = (Offer::as_pinned(&server.pins), context.memory_for(&server.name));
    let call = Call { method: Method::Tool, name, arguments };
    let facts = Facts {
        server,
        call,
        offer: Some(&offer),
        context: &holdings,
        lookups: &memory,
        consent: None,
        paid: &[],
        consented: &[],
        paths: &engine.paths,
    };
    Ok(work(&facts))
}

fn report(facts: &Facts<'_>) -> Result<Status> {
    if let Some(tool) = facts.server.tool(facts.call.name) {
        let source = match tool.class.by {
            ClassOrigin::Config => "the config says so",
            ClassOrigin::Profile => "Toolweir's profile of this server says so",
            ClassOrigin::Review => "as answered at review",
            ClassOrigin::Default => "nobody has said that it only reads",
        };
        out!(
            "  class    {} {}",
            tool.addressing.widest(tool.class, &facts.server.settings),
            dim(format!("({source})"))
        );
    }
    for (rule, holds) in rule_outcomes(facts) {
        let outcome = match holds {
            Ok(true) => "applies".into(),
            Ok(false) => "does not apply".into(),
            Err(why) => format!("cannot be evaluated ({})", visible(&why.to_string())),
        };
        let when = rule.when.as_ref().map_or(String::new(), |condition| format!(" when {}", condition.text));
        out!(
            "  rule     {}: {outcome}",
            visible(&format!("{} {}{when}", format!("{:?}", rule.then).to_lowercase(), rule.tool.text))
        );
    }
    match judge(facts) {
        Verdict::Pass(permit) => out!("  verdict  {} ({})", good("allow"), permit.grounds()),
        Verdict::Ask(question) => out!("  verdict  {}: {}", warn("ask"), visible(&question.reason())),
        Verdict::Refuse(refusal) => out!("  verdict  {}: {}", bad("deny"), visible(&refusal.text)),
        Verdict::Costs(_) => {
            out!("  verdict  {} (within the budget of an earlier yes, or of visits to given addresses)", good("allow"))
        }
        Verdict::NeedsServer => bail!("the server's pins are incomplete. Run `toolweir review`"),
    }
    out!("{}", dim("This assumes that the server still matches its pins. `toolweir review --check` asks it."));
    Ok(Status::Fine)
}
