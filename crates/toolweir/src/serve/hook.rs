//! `toolweir hook`: what a client runs before and after its built-in tools.

use std::io::Read;

use anyhow::{Context, Result};
use serde_json::json;
use toolweir_engine::Engine;
use toolweir_gateway::{block_on, hook};
use toolweir_store::Places;
use toolweir_wire::{Doc, limits};

use crate::terminal::out;
use crate::{Status, state};

/// An error exits with status 2, which all three clients take as a refusal.
pub fn run(places: Places, client: &str) -> Result<Status> {
    let mut input = Vec::new();
    std::io::stdin().take(limits::FRAME_BYTES as u64).read_to_end(&mut input)?;
    let event = Doc::parse(input).context("the client's event cannot be read")?;
    let store = state::store_for_command(&places.state);
    let engine = Engine::open_without_pins(places, store)?;
    let outcome = block_on(hook::handle(&engine, event.root()))?;
    engine.audit.close();
    // Saying nothing leaves the client's own permission rules in force.
    if let Err(refusal) = outcome {
        let reason = format!("Toolweir: {}.", refusal.text);
        let answer = match (client, event.root().get("hook_event_name").is("PreToolUse")) {
            ("gemini-cli", _) => json!({"decision": "deny", "reason": reason}),
            (_, true) => {
                json!({"hookSpecificOutput": {
                    "hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason,
                }})
            }
            (_, false) => json!({"decision": "block", "reason": reason}),
        };
        out!("{answer}");
    }
    Ok(Status::Fine)
}
