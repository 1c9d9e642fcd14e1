//! A client's built-in tools label the same context as its MCP calls, and its fetches go through the same engine.

mod prompt;

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use toolweir_engine::{Approver, Caller, Dialog, DialogAnswer, Engine, Pinned, Request, ShownQuestion};
use toolweir_policy::builtin::{Builtin, SOURCE, glob, web_server};
use toolweir_policy::decide::provenance::Provenance;
use toolweir_policy::{Call, Method, Refusal};
use toolweir_store::audit::LoggedVerdict;
use toolweir_wire::Json;

use super::client_process;
use crate::announce;

/// A client that gives up on a hook lets the call through, so the hook must be the first to give up.
const LONGEST_WAIT: Duration = Duration::from_secs(25);

/// `event` is what the client sent. An error refuses the tool's call.
pub async fn handle(engine: &Rc<Engine>, event: Json<'_>) -> Result<(), Refusal> {
    let caller = Caller::new(engine.clone(), client_process::identity());
    if let Some(id) = event.get("session_id").as_str() {
        caller.note_conversation(&id);
    }
    let (name, input) = (event.get("tool_name").as_str().unwrap_or_default(), event.get("tool_input"));
    let tool = Builtin::of(&name, input).filter(|_| !event.get("mcp_context").is_object());
    match (&*event.get("hook_event_name").as_str().unwrap_or_default(), tool) {
        ("UserPromptSubmit" | "BeforeAgent", _) => prompt::label_inlined(&caller, event).await,
        ("PreToolUse" | "BeforeTool", Some(tool)) => before_tool(&caller, tool, &name, event).await,
        ("PostToolUse" | "AfterTool", Some(tool)) if !matches!(tool, Builtin::Write | Builtin::Prompt) => {
            // The client shows the model its own copy, so only the labels and the findings count.
            caller.inspect(Provenance::of_builtin(tool, &name, input), event.get("tool_response")).await.map(drop)
        }
        _ => Ok(()),
    }
}

async fn before_tool(caller: &Caller, tool: Builtin, name: &str, event: Json<'_>) -> Result<(), Refusal> {
    let (engine, input) = (&*caller.engine, event.get("tool_input"));
    let request = |tool, arguments| Request {
        server: SOURCE,
        call: Call { method: Method::Tool, name: tool, arguments },
        logged_as: name,
    };
    let log_refusal = |refusal: Refusal| {
        caller.log_failure(request(name, Json::ABSENT), LoggedVerdict::Deny, &refusal);
        refusal
    };
    let files = check_paths(engine, tool, name, event).map_err(log_refusal)?;
    let outbound = tool.outbound(name, input);
    if let Some((judged_as, arguments)) = &outbound {
        let web = Pinned(Rc::new(web_server(&engine.catalog().config)));
        caller.authorize(request(judged_as, arguments.root()), &[], &web, &QueueApprover(engine)).await?;
    }
    let labelling = async {
        if matches!(tool, Builtin::Read | Builtin::Grep | Builtin::Glob | Builtin::ReadMany) {
            caller.label_files_read(files).await?;
        } else if tool == Builtin::Write {
            caller.mark_files_written(files).await?;
        }
        // The label comes now, since a tool that fails shows its output to the model and not to a hook.
        caller.label(SOURCE, name, tool.returns(input)).await
    };
    labelling.await.map_err(log_refusal)
}

/// Refuses a call that would touch Toolweir's own files, and otherwise returns the paths that it names.
fn check_paths(engine: &Engine, tool: Builtin, name: &str, event: Json<'_>) -> Result<Vec<PathBuf>, Refusal> {
    let (Engine { places, paths, .. }, input, folder) = (engine, event.get("tool_input"), folder_of(event));
    let files = tool.check(input, &folder, paths, &places.state, [&places.config, &places.lock])?;
    // Only Claude Code's tool of this name looks for a bare pattern at every depth.
    if name == "Glob" {
        glob::check_at_any_depth(input, &folder, paths, &places.state, names_in_state(&places.state))?;
    }
    Ok(files)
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

/// A hook has no dialog, so its questions wait in the queue.
struct QueueApprover<'a>(&'a Engine);

impl Approver for QueueApprover<'_> {
    fn dialog(&self) -> Dialog {
        Dialog::Unavailable
    }

    async fn show_dialog(&self, _: ShownQuestion<'_>) -> Option<DialogAnswer> {
        None
    }

    fn announce(&self) {
        announce::call_waits(self.0);
    }

    fn has_left(&self) -> bool {
        false
    }

    fn patience(&self) -> Duration {
        LONGEST_WAIT
    }
}
