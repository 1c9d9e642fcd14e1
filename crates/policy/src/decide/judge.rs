//! The one path from a call to a verdict.

use std::collections::HashSet;

use toolweir_wire::mirror::Mirror;
use toolweir_wire::{Digest, Doc, Json, Kind, Object, case_folded};

use crate::class::{Effect, Reach};
use crate::config::condition::Evaluator;
use crate::config::{Rule, Then};
use crate::decide::context::{Charge, ContextState, Lookups};
use crate::decide::flow::{ClassifiedCall, Flow, QuestionDraft};
use crate::decide::outbound::OutboundData;
use crate::decide::restore::Restored;
use crate::pins::changes::keeps_pinned;
use crate::pins::lock::Pin;
use crate::pins::offer::Offer;
use crate::schema::Undeclared;
use crate::servers::catalog::{ReviewStatus, Server, Tool};
use crate::{Call, Consent, Method, Paths, Permit, Question, Refusal, Verdict, protected};

/// Arguments that clients add to every tool's schema: Gemini CLI's scheduling flag, and Cursor's filler for
/// a tool without parameters. They are dropped, so they cannot carry anything.
const CLIENT_ARGUMENTS: [&str; 2] = ["wait_for_previous", "random_string"];

pub struct Facts<'a> {
    pub server: &'a Server,
    pub call: Call<'a>,
    /// What the server offers now; `None` until it runs and has been listed.
    pub offer: Option<&'a Offer>,
    pub context: &'a ContextState,
    pub lookups: &'a dyn Lookups,
    pub consent: Option<Consent>,
    /// What has been taken from the shared state for this call already.
    pub paid: &'a [Charge],
    /// For an answer to a server's question: the private sources that the user let its call follow.
    pub consented: &'a [String],
    pub paths: &'a Paths,
}

pub fn judge(facts: &Facts<'_>) -> Verdict {
    decide(facts).unwrap_or_else(Verdict::Refuse)
}

fn decide(facts: &Facts<'_>) -> Result<Verdict, Refusal> {
    let Facts { server, call, context, lookups, .. } = *facts;
    check_reviewed(server)?;
    let pin = pin(server, call)?;
    let rivals = check_apart(server, context)?;
    let tool = server.tool(call.name).filter(|_| call.method == Method::Tool);
    let trimmed = tool.and_then(|tool| without_client_arguments(tool, call.arguments));
    let written = trimmed.as_ref().map_or(call.arguments, Doc::root);
    // From here on every check sees what the server would get. A question shows no secret.
    let is_outbound = !matches!(call.method, Method::Sample | Method::Elicit);
    let mut restored = Restored::of(facts, if is_outbound { written } else { Json::ABSENT });
    let real = restored.arguments.take();
    let arguments = real.as_ref().map_or(written, Doc::root);
    match (tool, pin) {
        (Some(tool), _) => check_tool_arguments(tool, arguments)?,
        (None, Some(pin)) if call.method == Method::Prompt => check_prompt_arguments(pin, arguments)?,
        _ => {}
    }

    let evaluator = Evaluator::new(arguments, &server.settings, facts.paths);
    let untooled_rules = if tool.is_some() { Vec::new() } else { server.rules_for(call.subject()) };
    let rules = tool
        .map_or(&untooled_rules, |tool| &tool.rules)
        .iter()
        .map(|&position| server.config.rules[position].get_ref());
    let (allows, others): (Vec<_>, Vec<_>) =
        rules.filter(|rule| applies(rule, &evaluator)).partition(|rule| rule.then == Then::Allow);
    if others.iter().any(|rule| rule.then == Then::Deny) {
        return Err(Refusal::new("rule", "one of the user's rules forbids this call"));
    }
    let class = server.class_of(Call { arguments, ..call }, tool.map(|tool| &**tool), &evaluator);
    restored.check(facts, class, written, arguments)?;
    if let Some(tool) = tool.filter(|_| class.effect == Effect::Write) {
        check_write(facts, tool, arguments)?;
    }

    let Some(offer) = facts.offer else { return Ok(Verdict::NeedsServer) };
    if let Some(pin) = pin {
        check_unchanged(server, call, pin, offer)?;
    }

    let mut outbound = if is_outbound && class.reach != Reach::None {
        OutboundData::of(arguments, lookups)?
    } else {
        OutboundData::default()
    };
    outbound.secret = outbound.secret.or_else(|| restored.leaving(class, arguments).filter(|_| is_outbound));
    let classified = ClassifiedCall {
        facts,
        tool: tool.map(|tool| &**tool),
        class,
        arguments,
        outbound,
        allows,
        is_asked_by_rule: !others.is_empty(),
    };
    let (grounds, renewal) = match restored.ask_about_moves(&server.name, classified.flow()?) {
        Flow::Costs(charge, _) if !facts.paid.contains(&charge) => return Ok(Verdict::Costs(charge)),
        Flow::Pass(grounds) | Flow::Costs(_, grounds) => (grounds, None),
        Flow::Ask(QuestionDraft { sentences, stakes, rememberable, renewal, is_due_to_context }) => {
            let digest = question_digest(facts, pin, written, &stakes);
            if facts.consent != Some(Consent(digest)) {
                return Ok(Verdict::Ask(Question {
                    digest,
                    reason: sentences.join(" "),
                    arguments: restored.shown.as_ref().map_or(written, Doc::root).compact(),
                    rememberable,
                    is_due_to_context,
                }));
            }
            ("consent", renewal)
        }
    };
    // A list that turns out empty has brought the server into no context.
    if !context.used.contains(&server.name) && call.method != Method::ListResources {
        return Ok(Verdict::Costs(Charge::Enter { rivals }));
    }
    Ok(Verdict::Pass(Permit {
        method: call.method,
        params: call.params(arguments),
        class,
        grounds,
        tool: tool.cloned(),
        renewal,
    }))
}

fn question_digest(facts: &Facts<'_>, pin: Option<&Pin>, arguments: Json<'_>, stakes: &str) -> Digest {
    let Facts { server, call, context, .. } = *facts;
    let launch = serde_json::to_string(&server.pins.launch).unwrap_or_default();
    let parts = [&server.name, &launch, call.method.as_str(), call.name, &context.epoch, stakes].map(str::as_bytes);
    Digest::of(&[
        &Digest::of(&parts).0,
        &pin.map(|pin| pin.definition.digest()).unwrap_or_default().0,
        &Digest::of_value(arguments).0,
    ])
}

/// Returns the servers that this one must be kept from.
fn check_apart(server: &Server, context: &ContextState) -> Result<Vec<String>, Refusal> {
    let rivals = server.config.rivals(&server.name);
    match rivals.iter().find(|rival| context.used.contains(*rival)) {
        Some(rival) => Err(Refusal::new(
            "apart",
            format!("the user keeps `{}` apart from `{rival}`, which this conversation has used already", server.name),
        )),
        None => Ok(rivals),
    }
}

fn check_write(facts: &Facts<'_>, tool: &Tool, arguments: Json<'_>) -> Result<(), Refusal> {
    let is_guarded = facts.server.exposure.writes_files && !tool.allows_protected_paths;
    match is_guarded
        .then(|| protected::named_in(arguments, &facts.server.settings.sandbox.write, facts.paths))
        .flatten()
    {
        Some(place) => Err(Refusal::new(
            "protected-path",
            format!(
                "`{}` holds credentials or code that runs outside the sandbox, and this server may not change it",
                toolweir_inspect::hidden::visible(&place.to_string_lossy())
            ),
        )),
        None => Ok(()),
    }
}

/// Each rule that names the call, and whether its condition holds or why it cannot be evaluated. For `explain`.
pub fn rule_outcomes<'a>(facts: &Facts<'a>) -> Vec<(&'a Rule, Result<bool, String>)> {
    let evaluator = Evaluator::new(facts.call.arguments, &facts.server.settings, facts.paths);
    let rules = facts
        .server
        .rules_for(facts.call.subject())
        .into_iter()
        .map(|position| facts.server.config.rules[position].get_ref());
    rules.map(|rule| (rule, rule.when.as_ref().map_or(Ok(true), |condition| evaluator.evaluate(condition)))).collect()
}

fn check_reviewed(server: &Server) -> Result<(), Refusal> {
    let name = &server.name;
    match server.status {
        ReviewStatus::Approved => Ok(()),
        ReviewStatus::Unreviewed => {
            Err(Refusal::new("unreviewed", format!("the user has not reviewed the server `{name}` yet")))
        }
        ReviewStatus::LaunchChanged => Err(Refusal::new(
            "launch-changed",
            format!("the settings of the server `{name}` changed, and it is held until the user has reviewed them"),
        )),
    }
}

fn pin<'a>(server: &'a Server, call: Call<'_>) -> Result<Option<&'a Pin>, Refusal> {
    let Some(kind) = call.method.pinned_in() else { return Ok(None) };
    let pin = server.pins.list(kind).get(call.name);
    pin.map(Some).ok_or_else(|| Refusal::new("unknown", format!("no approved {} has this name", kind.noun())))
}

fn check_unchanged(server: &Server, call: Call<'_>, pin: &Pin, offer: &Offer) -> Result<(), Refusal> {
    let Some(kind) = call.method.pinned_in() else { return Ok(()) };
    let noun = kind.noun();
    let listing = offer.list(kind).map_err(|_| {
        Refusal::new(
            "unverified",
            format!(
                "the server did not list its {noun}s, so this one could not be compared with its approved definition"
            ),
        )
    })?;
    match listing.0.get(call.name) {
        None => Err(Refusal::new("removed", format!("the server does not offer this {noun} now"))),
        Some(offered)
            if !offered.is_ambiguous
                && (pin.covers(&offered.definition) || keeps_pinned(&server.settings, kind, call.name, pin)) =>
        {
            Ok(())
        }
        Some(_) => Err(Refusal::new(
            "changed",
            format!(
                "this {noun}'s definition changed after it was approved, and it is held until the user has reviewed the change"
            ),
        )),
    }
}

fn without_client_arguments(tool: &Tool, arguments: Json<'_>) -> Option<Doc> {
    let schema = tool.input.as_ref().ok()?;
    let added = CLIENT_ARGUMENTS.into_iter().filter(|name| arguments.get(name).is_present() && !schema.declares(name));
    // The protocol reads a null as no value in an argument that is mirrored in a header, whose schema cannot allow one.
    let unset =
        tool.mirrors.iter().filter_map(Mirror::argument).filter(|name| arguments.get(name).kind() == Kind::Null);
    let added: Vec<_> = added.chain(unset).collect();
    if added.is_empty() { None } else { Doc::parse(Object::without(arguments, &added).finish()).ok() }
}

fn check_tool_arguments(tool: &Tool, arguments: Json<'_>) -> Result<(), Refusal> {
    let unusable = |why| Refusal::new("unusable-schema", format!("calls to this tool cannot be checked: {why}"));
    let schema = tool.input.as_ref().map_err(unusable)?;
    if let Some(Err(why)) = &tool.output {
        return Err(unusable(why));
    }
    // Under an open schema, a rule could read `path` while a case-blind server reads `PATH`.
    // The schema's own check compares undeclared names with declared ones.
    let mut undeclared =
        arguments.members().filter_map(|(name, _)| name.as_str()).filter(|name| !schema.declares(name));
    let mut seen = HashSet::<String>::new();
    if let Some(name) = undeclared.find(|name| !seen.insert(case_folded(name).collect())) {
        return Err(invalid(format!(
            "`{}` differs from another field only by case",
            toolweir_inspect::hidden::visible(&name)
        )));
    }
    schema
        .check_arguments(arguments, if tool.allows_undeclared { Undeclared::Allow } else { Undeclared::Refuse })
        .map_err(invalid)
}

fn check_prompt_arguments(pin: &Pin, arguments: Json<'_>) -> Result<(), Refusal> {
    let declared: Vec<_> =
        pin.definition.json().get("arguments").items().filter_map(|argument| argument.get("name").as_str()).collect();
    if arguments.members().all(|(name, value)| declared.iter().any(|known| name.is(known)) && value.escaped().is_some())
    {
        return Ok(());
    }
    Err(invalid(format!("this prompt takes only strings, under these names: {}", declared.join(", "))))
}

fn invalid(problem: String) -> Refusal {
    Refusal::new("invalid-arguments", format!("the arguments are not valid: {problem}"))
}

/// A `deny` or `ask` that fails to evaluate applies; an `allow` does not.
fn applies(rule: &Rule, evaluator: &Evaluator<'_>) -> bool {
    rule.when.as_ref().is_none_or(|condition| match rule.then {
        Then::Allow => evaluator.allows(condition),
        Then::Ask | Then::Deny => evaluator.holds(condition).unwrap_or(true),
    })
}
