//! A client's built-in tools label the same context as its MCP calls, and its fetches follow the same flow table.

mod prompt;

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use toolweir_policy::builtin::{Builtin, SOURCE, glob, web_server};
use toolweir_policy::class::Returns;
use toolweir_policy::pins::offer::Offer;
use toolweir_policy::{Call, Consent, Method, Question, Refusal, RefusalCode, Verdict};
use toolweir_store::audit::LoggedVerdict;
use toolweir_store::audit::{AuditEvent as Event, Durability};
use toolweir_store::untrusted_writes::StorageExtent as Extent;
use toolweir_wire::Json;

use crate::session::ask;
use crate::session::calls::STORED;
use crate::transport::client_process;
use toolweir_engine::Caller;
use toolweir_engine::Engine;
use toolweir_engine::Gives;
use toolweir_engine::Source;
use toolweir_engine::{Case, MAX_VERDICTS};

/// A client that gives up on a hook lets the call through, so the hook must be the first to give up.
const LONGEST_WAIT: Duration = Duration::from_secs(25);

/// `event` is what the client sent. An error refuses the tool's call.
pub fn handle(engine: &Rc<Engine>, event: Json<'_>) -> Result<(), Refusal> {
    let caller = Caller::new(engine.clone(), client_process::identity());
    event.get("session_id").as_str().inspect(|id| caller.note_conversation(id));
    let (name, input) = (event.get("tool_name").as_str().unwrap_or_default(), event.get("tool_input"));
    let tool = Builtin::of(&name, input).filter(|_| !event.get("mcp_context").is_object());
    match (&*event.get("hook_event_name").as_str().unwrap_or_default(), tool) {
        ("UserPromptSubmit" | "BeforeAgent", _) => prompt::take_in(&caller, event),
        ("PreToolUse" | "BeforeTool", Some(tool)) => before(&caller, tool, &name, event).inspect_err(|refusal| {
            let detail = refusal.text.as_str().into();
            let _ = engine.record(
                &Event { detail, ..caller.event(SOURCE, &name, LoggedVerdict::Deny, refusal.code.as_str()) },
                Durability::Written,
            );
        }),
        ("PostToolUse" | "AfterTool", Some(tool)) if !matches!(tool, Builtin::Write | Builtin::Prompt) => {
            let gives = if tool == Builtin::Fetch { Gives::WhileNothingIsPrivate } else { Gives::Nothing };
            caller
                .release(
                    Source { server: SOURCE, tool: &name, returns: tool.returns(input), gives },
                    event.get("tool_response"),
                )
                .map(drop)
        }
        _ => Ok(()),
    }
}

fn before(caller: &Caller, tool: Builtin, name: &str, event: Json<'_>) -> Result<(), Refusal> {
    let (Engine { places, paths, .. }, input) = (&*caller.engine, event.get("tool_input"));
    let named = tool.check(input, &folder_of(event), paths, &places.state, [&places.config, &places.lock])?;
    if name == "Glob" {
        glob::check_at_any_depth(input, &folder_of(event), paths, &places.state, names_in_state(&places.state))?;
    }
    if let Some((subject, arguments)) = tool.outbound(name, input) {
        let grounds = clear(caller, Call { method: Method::Tool, name: subject, arguments: arguments.root() })?;
        caller.engine.record(&caller.event(SOURCE, name, LoggedVerdict::Allow, grounds), Durability::Written)?;
    }
    if matches!(tool, Builtin::Read | Builtin::Grep | Builtin::Glob | Builtin::ReadMany) {
        label_if_stored_untrusted(caller, named)?;
    }
    // Now, since a tool that fails shows its output to the model and not to a hook.
    caller.label(SOURCE, name, tool.returns(input)).map(drop)
}

/// Installed packages are left out: they are published code, and their files would fit nearly any pattern.
fn names_in_state(state: &Path) -> impl Iterator<Item = String> {
    let entries = walkdir::WalkDir::new(state).into_iter();
    let entries = entries.filter_entry(|entry| entry.depth() != 1 || entry.file_name() != "packages").flatten();
    entries.filter(|entry| !entry.file_type().is_dir()).map(|entry| entry.file_name().to_string_lossy().into_owned())
}

/// Where the client works.
fn folder_of(event: Json<'_>) -> PathBuf {
    std::env::current_dir().unwrap_or_default().join(&*event.get("cwd").as_str().unwrap_or_default())
}

fn label_if_stored_untrusted(caller: &Caller, read: Vec<PathBuf>) -> Result<(), Refusal> {
    if !read.is_empty() && caller.engine.with_state(|state| state.is_tainted(SOURCE, &Extent::Paths(read)))? {
        caller.label(SOURCE, STORED, Returns { private: true, untrusted: true })?;
    }
    Ok(())
}

/// Takes a fetch or a search through the flow table, and returns why it passes.
fn clear(caller: &Caller, call: Call<'_>) -> Result<&'static str, Refusal> {
    let engine = &caller.engine;
    let server = web_server(&engine.catalog().config);
    let (mut case, offer) = (Case::new(call), Offer::as_pinned(&server.pins));
    let deadline = Instant::now() + LONGEST_WAIT.min(Duration::from_secs(engine.catalog().config.approval.wait.into()));
    for _ in 0..MAX_VERDICTS {
        match case.judge(caller, &server, Some(&offer), &[])? {
            Verdict::Pass(permit) => return Ok(permit.grounds().as_str()),
            Verdict::Costs(_) => {}
            Verdict::Ask(question) => case.consent = ask(caller, call, question, deadline)?,
            Verdict::Refuse(refusal) => return Err(refusal),
            Verdict::NeedsServer => break,
        }
    }
    Err(Refusal::new(RefusalCode::Unsettled, "the call could not be checked"))
}

fn ask(caller: &Caller, call: Call<'_>, question: Question, deadline: Instant) -> Result<Option<Consent>, Refusal> {
    let entry = ask::entry(caller, SOURCE, call, &question);
    let (waiter, _) = ask::enqueue(
        &caller.engine,
        question.digest,
        &entry,
        caller.event(SOURCE, call.name, LoggedVerdict::Ask, "consent"),
    )?;
    crate::announce::call_waits(&caller.engine);
    loop {
        match ask::outcome(&caller.engine, &waiter)? {
            Some(is_ours) => return Ok(is_ours.then_some(Consent(question.digest))),
            None if Instant::now() >= deadline => return Err(ask::unanswered(&waiter)),
            None => std::thread::sleep(ask::POLL),
        }
    }
}
