//! A server of tools and nothing else, in the handshake era.

use std::fs::File;
use std::io::{self, BufRead, Write};
use std::os::fd::AsFd;

use serde_json::{Value, json};

/// Serves stdio to its end. `call` gets a tool's name and arguments, and gives the result as JSON text.
pub fn serve(
    name: &str,
    tools: impl Fn() -> Vec<Value>,
    mut call: impl FnMut(&str, &Value) -> String,
) -> io::Result<()> {
    // Rust's own stdout would split a long line into two writes.
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    for line in io::stdin().lock().lines() {
        if let Some(response) = respond(&serde_json::from_str(&line?)?, name, &tools, &mut call) {
            output.write_all((response + "\n").as_bytes())?;
        }
    }
    Ok(())
}

/// `None` for a message that is no request.
pub fn respond(
    message: &Value,
    name: &str,
    tools: impl Fn() -> Vec<Value>,
    mut call: impl FnMut(&str, &Value) -> String,
) -> Option<String> {
    let (id, params) = (message.get("id")?, &message["params"]);
    let (key, outcome) = match message["method"].as_str()? {
        "initialize" => {
            let identity = json!({"name": name, "version": "1"});
            (
                "result",
                json!({"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": identity})
                    .to_string(),
            )
        }
        "tools/list" => ("result", json!({"tools": tools()}).to_string()),
        "tools/call" => ("result", call(params["name"].as_str().unwrap_or_default(), &params["arguments"])),
        _ => ("error", json!({"code": -32601, "message": "Method not found"}).to_string()),
    };
    Some(format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"{key}\":{outcome}}}"))
}

/// A tool whose parameters are optional strings.
pub fn tool(name: &str, description: &str, parameters: &[&str]) -> Value {
    let properties: serde_json::Map<_, _> =
        parameters.iter().map(|name| ((*name).into(), json!({"type": "string"}))).collect();
    json!({"name": name, "description": description, "inputSchema": {"type": "object", "properties": properties}})
}

pub fn text_result(text: &str) -> String {
    json!({"content": [{"type": "text", "text": text}]}).to_string()
}
