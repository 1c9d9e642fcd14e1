//! `toolweir explain`: runs the gateway's own decision on a call that is never sent.

use anyhow::{Context as _, Result, bail};
use clap::Args;
use toolweir_admin::{Admin, AdminError};
use toolweir_engine::Engine;
use toolweir_inspect::hidden::visible;
use toolweir_policy::class::{ClassOrigin, Effect};
use toolweir_policy::{Call, Facts, Method, Verdict, judge, rule_outcomes};
use toolweir_wire::Doc;

use crate::Status;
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
    /// Judge it after what this context has read; see `toolweir context` [default: the question's own, else a fresh one]
    #[arg(long, env = "TOOLWEIR_CONTEXT", value_name = "NAME")]
    context: Option<String>,
}

pub async fn run(admin: &Admin, options: &Options) -> Result<Status> {
    let engine = Engine::open(admin.places.clone(), admin.store.clone())?;
    let catalog = engine.catalog();
    let (path, arguments, context) = if options.call.contains('/') {
        (options.call.clone(), options.arguments.clone(), options.context.clone())
    } else {
        let entry = match admin.find_question(&options.call).await {
            Err(AdminError::NoQuestion(id)) => {
                bail!("`{id}` is neither SERVER/TOOL nor the id of a waiting question. See `toolweir pending`")
            }
            found => found?.entry,
        };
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
    let call = Call { method: Method::Tool, name, arguments: arguments.root() };
    engine
        .with_facts(server, call, context.as_deref(), report)
        .await
        .map_err(|refusal| anyhow::anyhow!(refusal.text))?
}

fn report(facts: &Facts<'_>) -> Result<Status> {
    if let Some(tool) = facts.server.tool(facts.call.name) {
        let source = match tool.class.by {
            ClassOrigin::Config => "the config says so",
            ClassOrigin::Profile => "this server's profile says so",
            ClassOrigin::Review => "as you answered at its review",
            ClassOrigin::Default => "nobody has said that it only reads",
        };
        let mut class = tool.addressing.widest(tool.class, &facts.server.settings);
        let argument = tool.argument_check.writing_argument(facts.call.arguments);
        class.effect = argument.map_or(class.effect, |_| Effect::Write);
        let source = argument.map_or(source.into(), |argument| format!("because of its `{}`", visible(&argument.name)));
        out!("  class    {class} {}", dim(format!("({source})")));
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
            out!(
                "  verdict  {} (for now: an earlier yes or a known address covers a limited number of such calls)",
                good("allow")
            )
        }
        Verdict::NeedsServer => bail!("the lock lacks details of this server. Run `toolweir review`"),
    }
    out!(
        "{}",
        dim("Nothing was sent. This assumes that the server is as you approved it, which `toolweir review --check` \
             tests.")
    );
    Ok(Status::Fine)
}
