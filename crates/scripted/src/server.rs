//! A server of tools and nothing else, in the handshake era.

use std::fs::File;
use std::io::{self, BufRead, Write};
use std::os::fd::AsFd;

use serde_json::{Value, json};

/// Serves stdio to its end. `call` gets a tool's name and arguments, and gives the result as JSON text.
pub fn serve<T: AsRef<str>>(
    name: &str,
    tools: impl Fn() -> Vec<Value>,
    mut call: impl FnMut(&str, &Value) -> T,
) -> io::Result<()> {
    // Rust's own stdout would split a long line into two writes.
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    for line in io::stdin().lock().lines() {
        if let Some(response) = respond(&serde_json::from_str(&line?)?, name, &tools, &mut call) {
            output.write_all(response.as_bytes())?;
        }
    }
    Ok(())
}

/// A line, or `None` for a message that is no request.
pub fn respond<T: AsRef<str>>(
    message: &Value,
    name: &str,
    tools: impl Fn() -> Vec<Value>,
    mut call: impl FnMut(&str, &Value) -> T,
) -> Option<String> {
    let (id, params) = (message.get("id")?, &message["params"]);
    // One copy of a large result, so that a benchmark's floor stays low.
    let line =
        |key: &str, outcome: &str| [&format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"{key}\":"), outcome, "}\n"].concat();
    Some(match message["method"].as_str()? {
        "initialize" => {
            let identity = json!({"name": name, "version": "1"});
            let result = json!({"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": identity});
            line("result", &result.to_string())
        }
        "tools/list" => line("result", &json!({"tools": tools()}).to_string()),
        "tools/call" => {
            line("result", call(params["name"].as_str().unwrap_or_default(), &params["arguments"]).as_ref())
        }
        _ => line("error", &json!({"code": -32601, "message": "Method not found"}).to_string()),
    })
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
