//! The one path from a call to a verdict. [`run_checks`] lists the checks in the order in which they are made.

use toolweir_inspect::hidden::visible;
use toolweir_wire::{Digest, Doc, Json};

use super::arguments::{check_arguments, without_client_arguments};
use super::context::{Charge, ContextState, Lookups};
use super::flow::{ClassifiedCall, Flow, QuestionDraft};
use super::outbound::OutboundData;
use super::restore::Restored;
use super::verdict::Grounds;
use crate::class::{Class, Effect, Reach};
use crate::config::condition::Evaluator;
use crate::config::{ConditionError, Rule, Then};
use crate::pins::changes::keeps_pinned;
use crate::pins::lock::Pin;
use crate::pins::offer::Offer;
use crate::protected::Protection;
use crate::servers::catalog::{ReviewStatus, Server, Tool};
use crate::{Call, Consent, Method, Paths, Permit, Principal, Question, Refusal, RefusalCode, Verdict, protected};

/// Everything that a verdict depends on.
pub struct Facts<'a> {
    /// Whose call it is.
    pub principal: &'a Principal,
    pub server: &'a Server,
    pub call: Call<'a>,
    /// What the server offers now. It is `None` until the server runs and has been listed.
    pub offer: Option<&'a Offer>,
    /// What the calling model has read so far.
    pub context: &'a ContextState,
    pub lookups: &'a dyn Lookups,
    /// The user's yes to an earlier verdict's question about this call.
    pub consent: Option<&'a Consent>,
    /// What has been taken from the shared state for this call already.
    pub paid: &'a [Charge],
    /// For an answer to a server's question: the private sources that the user let the surrounding call follow.
    pub consented: &'a [String],
    pub paths: &'a Paths,
}

/// Decides what happens to a call. A verdict that asks for something (a running server, a charge, the user's yes) is not
/// final: the caller supplies that and judges again.
pub fn judge(facts: &Facts<'_>) -> Verdict {
    run_checks(facts).unwrap_or_else(Verdict::Refuse)
}

fn run_checks(facts: &Facts<'_>) -> Result<Verdict, Refusal> {
    let Facts { server, call, context, .. } = *facts;

    // Has the user approved the server and the tool, and may this model use them?
    check_reviewed(server)?;
    let pin = find_pin(server, call)?;
    let rivals = check_apart(server, context)?;
    let shared_tool = server.tool(call.name).filter(|_| call.method == Method::Tool);
    let tool = shared_tool.map(|tool| &**tool);

    // `written` is what the model wrote, and all that a question shows. `arguments` is what the server would get, with
    // secrets in place of their placeholders, so every check looks at that.
    let trimmed = tool.and_then(|tool| without_client_arguments(tool, call.arguments));
    let written = trimmed.as_ref().map_or(call.arguments, Doc::root);
    let mut restored = Restored::of(facts, if goes_to_server(call) { written } else { Json::ABSENT });
    let real = restored.arguments.take();
    let arguments = real.as_ref().map_or(written, Doc::root);

    // Do the schema, the user's rules and the guards on secrets and files let these arguments through?
    check_arguments(call, tool, pin, arguments)?;
    let evaluator = Evaluator::new(arguments, &server.settings, facts.paths);
    let ApplyingRules { allows, is_asked_by_rule } = check_rules(server, call, tool, &evaluator)?;
    let class = server.class_of(Call { arguments, ..call }, tool, &evaluator);
    restored.check(facts, class, written, arguments)?;
    check_protected_paths(facts, tool, class, arguments)?;

    // Is the running server still what was approved? A call that is refused above starts no server.
    let Some(offer) = facts.offer else { return Ok(Verdict::NeedsServer) };
    check_unchanged(server, call, pin, offer)?;

    // May the call go where it goes, after what the model has read? If not, has the user said yes to exactly this?
    let outbound = find_outbound_data(facts, class, arguments, &restored)?;
    let flow = ClassifiedCall { facts, tool, class, arguments, outbound, allows, is_asked_by_rule }.decide_flow()?;
    let (grounds, renewal) = match restored.ask_about_secrets(&server.name, flow) {
        Flow::Costs(charge, _) if !facts.paid.contains(&charge) => return Ok(Verdict::Costs(charge)),
        Flow::Pass(grounds) | Flow::Costs(_, grounds) => (grounds, None),
        Flow::Ask(QuestionDraft { reasons, stakes, rememberable, renewal, is_due_to_context }) => {
            let digest = question_digest(facts, pin, written, &stakes);
            if facts.consent.is_none_or(|consent| consent.0 != digest) {
                let arguments = restored.shown.as_ref().map_or(written, Doc::root).compact();
                let effect = class.effect;
                return Ok(Verdict::Ask(Question {
                    digest,
                    effect,
                    reasons,
                    arguments,
                    rememberable,
                    is_due_to_context,
                }));
            }
            (Grounds::Consent, renewal)
        }
    };

    // Is the server on record as used, for later `apart` checks? A list of resources counts only once it has items.
    if !context.used.contains(&server.name) && call.method != Method::ListResources {
        return Ok(Verdict::Costs(Charge::Enter { rivals }));
    }
    let (params, tool) = (call.params(arguments), shared_tool.cloned());
    let consented = (grounds == Grounds::Consent).then(|| context.private.iter().cloned().collect());
    Ok(Verdict::Pass(Permit { method: call.method, params, class, grounds, tool, renewal, consented }))
}

fn check_reviewed(server: &Server) -> Result<(), Refusal> {
    let name = &server.name;
    match server.status {
        ReviewStatus::Approved => Ok(()),
        ReviewStatus::Unreviewed => Err(Refusal::new(
            RefusalCode::Unreviewed,
            format!(
                "the user has not reviewed the server `{name}` yet, so it cannot be used. Tell them, and try again once they have"
            ),
        )),
        ReviewStatus::LaunchChanged => Err(Refusal::new(
            RefusalCode::LaunchChanged,
            format!(
                "the settings of the server `{name}` changed after the user approved them, so it cannot be used until they have reviewed the change. Tell them"
            ),
        )),
    }
}

/// The approved definition of what the call names. Methods such as `resources/read` have none.
fn find_pin<'a>(server: &'a Server, call: Call<'_>) -> Result<Option<&'a Pin>, Refusal> {
    let Some(kind) = call.method.pinned_in() else { return Ok(None) };
    let pin = server.pins.list(kind).get(call.name);
    pin.map(Some)
        .ok_or_else(|| Refusal::new(RefusalCode::Unknown, format!("no approved {} has this name", kind.noun())))
}

/// Refuses a server that `context.apart` keeps from one which the model has used. Returns all that it is kept from.
pub fn check_apart(server: &Server, context: &ContextState) -> Result<Vec<String>, Refusal> {
    let rivals = server.config.rivals(&server.name);
    match rivals.iter().find(|rival| context.used.contains(*rival)) {
        Some(rival) => Err(Refusal::new(
            RefusalCode::Apart,
            format!(
                "the user keeps `{}` apart from `{rival}`: one conversation may use only one of the two, and this one has used `{rival}` already",
                server.name
            ),
        )),
        None => Ok(rivals),
    }
}

/// Whether the arguments travel to the server. Those of a server's own question travel to the client.
fn goes_to_server(call: Call<'_>) -> bool {
    !matches!(call.method, Method::Sample | Method::Elicit)
}

/// The rules that name a call and whose conditions hold.
#[derive(Default)]
struct ApplyingRules<'a> {
    allows: Vec<&'a Rule>,
    is_asked_by_rule: bool,
}

/// Refuses a call that a `deny` rule applies to. A condition that cannot be evaluated takes the strict side: a `deny` or
/// an `ask` applies, and an `allow` does not.
fn check_rules<'a>(
    server: &'a Server,
    call: Call<'_>,
    tool: Option<&Tool>,
    evaluator: &Evaluator<'_>,
) -> Result<ApplyingRules<'a>, Refusal> {
    let rules_of_method = if tool.is_some() { Vec::new() } else { server.rules_for(call.subject()) };
    let mut applying = ApplyingRules::default();
    for &position in tool.map_or(&rules_of_method, |tool| &tool.rules) {
        let rule = server.config.rules[position].get_ref();
        let may_hold = || rule.when.as_ref().is_none_or(|condition| evaluator.holds(condition).unwrap_or(true));
        let surely_holds = || rule.when.as_ref().is_none_or(|condition| evaluator.allows(condition));
        match rule.then {
            Then::Deny if may_hold() => {
                return Err(Refusal::new(
                    RefusalCode::Rule,
                    "one of the user's rules forbids this call. Do not try it another way",
                ));
            }
            Then::Ask if may_hold() => applying.is_asked_by_rule = true,
            Then::Allow if surely_holds() => applying.allows.push(rule),
            Then::Deny | Then::Ask | Then::Allow => {}
        }
    }
    Ok(applying)
}

/// Refuses a write whose arguments name a protected place, before the server is asked to try it.
fn check_protected_paths(
    facts: &Facts<'_>,
    tool: Option<&Tool>,
    class: Class,
    arguments: Json<'_>,
) -> Result<(), Refusal> {
    let is_guarded = class.effect == Effect::Write
        && facts.server.exposure.writes_files
        && tool.is_some_and(|tool| !tool.allows_protected_paths);
    if is_guarded && let Some(place) = protected::named_in(arguments, &facts.server.settings.sandbox.write, facts.paths)
    {
        let other_way = match place.kind {
            Protection::Code | Protection::Settings => {
                ", or set `allow_protected_paths = true` for this tool in Toolweir's config"
            }
            Protection::Credential | Protection::Closed => "",
        };
        return Err(Refusal::new(
            RefusalCode::ProtectedPath,
            format!(
                "`{}` may hold credentials, or code that the user's other programs run, so this server may not change it. Tell the user what you wanted to change. They can make that change themselves{other_way}",
                visible(&place.path.to_string_lossy())
            ),
        ));
    }
    Ok(())
}

/// Refuses a call whose tool or prompt the running server defines otherwise than was approved.
fn check_unchanged(server: &Server, call: Call<'_>, pin: Option<&Pin>, offer: &Offer) -> Result<(), Refusal> {
    let (Some(kind), Some(pin)) = (call.method.pinned_in(), pin) else { return Ok(()) };
    let noun = kind.noun();
    let Ok(listing) = offer.list(kind) else {
        return Err(Refusal::new(
            RefusalCode::Unverified,
            format!(
                "the server did not list its {noun}s, so Toolweir could not check that this one is still what the user approved. The call was not sent; try again later"
            ),
        ));
    };
    let Some(offered) = listing.0.get(call.name) else {
        return Err(Refusal::new(
            RefusalCode::Removed,
            format!("the server does not offer this {noun} now, though it did when the user approved it"),
        ));
    };
    if !offered.is_ambiguous
        && (pin.covers(&offered.definition) || keeps_pinned(&server.settings, kind, call.name, pin))
    {
        return Ok(());
    }
    Err(Refusal::new(
        RefusalCode::Changed,
        format!(
            "the server changed this {noun}'s definition after the user approved it, so it cannot be used until they have reviewed the change. Tell them"
        ),
    ))
}

/// The secrets and private text that would leave with the call. Nothing leaves a server that reaches nothing.
fn find_outbound_data(
    facts: &Facts<'_>,
    class: Class,
    arguments: Json<'_>,
    restored: &Restored,
) -> Result<OutboundData, Refusal> {
    if !goes_to_server(facts.call) || class.reach == Reach::None {
        return Ok(OutboundData::default());
    }
    let mut outbound = OutboundData::of(arguments, facts.lookups)?;
    outbound.secret = outbound.secret.or_else(|| restored.leaving(class, arguments));
    Ok(outbound)
}

/// Binds a yes to the server and its launch, the approved definition, the exact arguments, the context and the stakes.
fn question_digest(facts: &Facts<'_>, pin: Option<&Pin>, arguments: Json<'_>, stakes: &[Digest]) -> Digest {
    let Facts { principal, server, call, context, .. } = *facts;
    let launch = serde_json::to_string(&server.pins.launch).unwrap_or_default();
    let (definition, arguments) =
        (pin.map(|pin| pin.definition.digest()).unwrap_or_default(), Digest::of_value(arguments));
    let principal = principal.key();
    let mut parts = [&*principal, &server.name, &launch, call.method.as_str(), call.name, &context.epoch]
        .map(str::as_bytes)
        .to_vec();
    parts.extend([&definition, &arguments].into_iter().chain(stakes).map(|digest| &digest.0[..]));
    Digest::of(&parts)
}

/// Each rule that names the call, and whether its condition holds or why it cannot be evaluated. `explain` shows these.
pub fn rule_outcomes<'a>(facts: &Facts<'a>) -> Vec<(&'a Rule, Result<bool, ConditionError>)> {
    let evaluator = Evaluator::new(facts.call.arguments, &facts.server.settings, facts.paths);
    let positions = facts.server.rules_for(facts.call.subject());
    let rules = positions.into_iter().map(|position| facts.server.config.rules[position].get_ref());
    rules.map(|rule| (rule, rule.when.as_ref().map_or(Ok(true), |condition| evaluator.evaluate(condition)))).collect()
}
