//! A client's built-in tools label the same context as its MCP calls, and its fetches follow the same flow table.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use toolweir_inspect::addresses;
use toolweir_policy::builtin::{Builtin, FETCH, SOURCE, web_server};
use toolweir_policy::class::Returns;
use toolweir_policy::offer::Offer;
use toolweir_policy::{Call, Consent, Method, Question, Refusal, Verdict};
use toolweir_store::audit::{Durability, Event};
use toolweir_store::tainted::Extent;
use toolweir_wire::{Doc, Json, Object, array, quote};

use crate::case::{Case, MAX_VERDICTS};
use crate::forward::STORED;
use crate::{Context, Gateway, Gives, Source, consent, lineage};

/// A client that gives up on a hook lets the call through, so the hook must be the first to give up.
const LONGEST_WAIT: Duration = Duration::from_secs(25);

/// `event` is what the client sent. An error refuses the tool's call.
pub fn handle(gateway: &Rc<Gateway>, event: Json<'_>) -> Result<(), Refusal> {
    let context = Context::new(gateway.clone(), lineage::identity());
    event.get("session_id").as_str().inspect(|id| context.note_conversation(id));
    let (name, input) = (event.get("tool_name").as_str().unwrap_or_default(), event.get("tool_input"));
    match (&*event.get("hook_event_name").as_str().unwrap_or_default(), Builtin::named(&name)) {
        ("UserPromptSubmit" | "BeforeAgent", _) => {
            context.give(addresses::find(&event.get("prompt").as_str().unwrap_or_default()))
        }
        ("PreToolUse" | "BeforeTool", Some(tool)) => before(&context, tool, &name, event).inspect_err(|refusal| {
            let detail = refusal.text.as_str().into();
            let _ = gateway
                .record(&Event { detail, ..context.event(SOURCE, &name, "deny", refusal.code) }, Durability::Written);
        }),
        ("PostToolUse" | "AfterTool", Some(tool)) if tool != Builtin::Write => {
            let gives = if tool == Builtin::Fetch { Gives::WhileNothingIsPrivate } else { Gives::Nothing };
            context
                .release(
                    Source { server: SOURCE, tool: &name, returns: tool.returns(input), gives },
                    event.get("tool_response"),
                )
                .map(drop)
        }
        _ => Ok(()),
    }
}

fn before(context: &Context, tool: Builtin, name: &str, event: Json<'_>) -> Result<(), Refusal> {
    let (Gateway { places, paths, .. }, input) = (&*context.gateway, event.get("tool_input"));
    let folder = std::env::current_dir().unwrap_or_default().join(&*event.get("cwd").as_str().unwrap_or_default());
    let named = tool.check(input, &folder, paths, &places.state, [&places.config, &places.lock])?;
    if tool == Builtin::Fetch {
        let grounds = clear_fetch(context, name, input)?;
        context.gateway.record(&context.event(SOURCE, name, "allow", grounds), Durability::Written)?;
    }
    if tool == Builtin::Read {
        let read = if named.is_empty() { Vec::from_iter(paths.real(&folder.to_string_lossy())) } else { named };
        if context.gateway.with_state(|state| state.is_tainted(SOURCE, &Extent::Paths(read)))? {
            context.label(SOURCE, STORED, Returns { private: true, untrusted: true })?;
        }
    }
    // Now, since a tool that fails shows its output to the model and not to a hook.
    context.label(SOURCE, name, tool.returns(input)).map(drop)
}

fn clear_fetch(context: &Context, name: &str, input: Json<'_>) -> Result<&'static str, Refusal> {
    let gateway = &context.gateway;
    let server = web_server(&gateway.catalog().config);
    // Gemini CLI's tool has its addresses inside a prompt, where white space beyond ASCII need not end one. The rest
    // of a prompt goes only to the model's provider.
    let prompt = input.get("prompt").as_str().filter(|_| name == "web_fetch").unwrap_or_default();
    let in_prompt = prompt.split_ascii_whitespace().filter(|word| word.contains("://")).map(quote);
    let named = Some(input.get("url")).filter(|url| url.is_present()).map(|url| url.raw().into());
    let words: BTreeSet<String> = in_prompt.chain(named).collect();
    let url = if words.len() == 1 { words.into_iter().collect() } else { array(words) };
    let arguments = Doc::parse(Object::new().raw("url", url).finish()).expect("its parts are JSON");
    let (call, offer) =
        (Call { method: Method::Tool, name: FETCH, arguments: arguments.root() }, Offer::as_pinned(&server.pins));
    let mut case = Case::new(call);
    let deadline =
        Instant::now() + LONGEST_WAIT.min(Duration::from_secs(gateway.catalog().config.approval.wait.into()));
    for _ in 0..MAX_VERDICTS {
        match case.judge(context, &server, Some(&offer), &[])? {
            Verdict::Pass(permit) => return Ok(permit.grounds()),
            Verdict::Costs(_) => {}
            Verdict::Ask(question) => case.consent = ask(context, call, question, deadline)?,
            Verdict::Refuse(refusal) => return Err(refusal),
            Verdict::NeedsServer => break,
        }
    }
    Err(Refusal::new("unsettled", "the fetch could not be checked"))
}

fn ask(context: &Context, call: Call<'_>, question: Question, deadline: Instant) -> Result<Option<Consent>, Refusal> {
    let entry = consent::entry(context, SOURCE, call, &question);
    let (waiter, _) =
        consent::enqueue(&context.gateway, question.digest, &entry, context.event(SOURCE, FETCH, "ask", "consent"))?;
    crate::announce::call_waits(&context.gateway);
    loop {
        match consent::outcome(&context.gateway, &waiter)? {
            Some(is_ours) => return Ok(is_ours.then_some(Consent(question.digest))),
            None if Instant::now() >= deadline => return Err(consent::unanswered(&waiter)),
            None => std::thread::sleep(consent::POLL),
        }
    }
}
