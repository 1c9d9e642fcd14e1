//! Runs a real client against a scripted model on loopback.
//!
//! Usage: `mock-model LOG CALLS CLIENT ARGUMENT…`, inside a network namespace of its own. CALLS is a JSON array of
//! `[end of a tool's name, arguments]`; the model makes them in order and then says "done". LOG gets every request.

use std::fs::File;
use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, ExitCode};

use serde_json::{Value, json};
use toolweir_e2e::web::HttpMessage;

fn main() -> io::Result<ExitCode> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let mut log = File::create(&args[0])?;
    let mut calls: Vec<(String, Value)> = serde_json::from_str(&args[1])?;
    Command::new("ip").args(["link", "set", "lo", "up"]).status()?;
    let listener = TcpListener::bind("127.0.0.1:18080")?;
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let _ = answer(stream, &mut log, &mut calls);
        }
    });
    Ok(ExitCode::from(u8::from(!Command::new(&args[2]).args(&args[3..]).status()?.success())))
}

fn answer(mut stream: TcpStream, log: &mut File, calls: &mut Vec<(String, Value)>) -> io::Result<()> {
    stream.set_read_timeout(Some(std::time::Duration::from_secs(2)))?;
    let HttpMessage { head, body } = HttpMessage::read(&mut stream)?;
    writeln!(log, "{body}")?;

    let request: Value = serde_json::from_str(&body).unwrap_or_default();
    let groups = request["tools"].as_array().into_iter().flatten();
    let mut tools = groups.flat_map(|group| {
        match group.get("tools").or(group.get("functionDeclarations")).and_then(Value::as_array) {
            Some(members) => members.iter().map(|tool| (&group["name"], &tool["name"])).collect(),
            None => vec![(&Value::Null, &group["name"])],
        }
    });
    let offered = calls
        .first()
        .and_then(|(end, _)| tools.find(|(_, name)| name.as_str().is_some_and(|name| name.ends_with(end))));
    let call = offered.map(|(namespace, name)| PlannedCall {
        id: format!("call{}", calls.len()),
        namespace,
        name,
        arguments: calls.remove(0).1,
    });
    let events = match head.lines().next() {
        Some(line) if line.contains("/messages") => for_claude(call, body.len()),
        Some(line) if line.contains("/responses") => for_codex(call),
        _ => for_gemini(call),
    };
    let label = |event: &Value| event["type"].as_str().map_or(String::new(), |kind| format!("event: {kind}\n"));
    let text: String = events.iter().map(|event| format!("{}data: {event}\n\n", label(event))).collect();
    write!(
        stream,
        "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{text}",
        text.len()
    )
}

struct PlannedCall<'a> {
    id: String,
    namespace: &'a Value,
    name: &'a Value,
    arguments: Value,
}

fn for_claude(call: Option<PlannedCall<'_>>, serial: usize) -> Vec<Value> {
    let (block, delta, stop) = match call {
        Some(call) => (
            json!({"type": "tool_use", "id": call.id, "name": call.name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": call.arguments.to_string()}),
            "tool_use",
        ),
        None => (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": "done"}), "end_turn"),
    };
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    vec![
        json!({"type": "message_start", "message": {"id": format!("message{serial}"), "type": "message", "role": "assistant", "model": "mock", "content": [], "usage": usage}}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]
}

fn for_codex(call: Option<PlannedCall<'_>>) -> Vec<Value> {
    let item = match call {
        Some(call) => {
            json!({"type": "function_call", "call_id": call.id, "namespace": call.namespace, "name": call.name, "arguments": call.arguments.to_string()})
        }
        None => json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "done"}]}),
    };
    let marker = |kind: &str| json!({"type": kind, "response": {"id": "response"}});
    vec![
        marker("response.created"),
        json!({"type": "response.output_item.done", "item": item}),
        marker("response.completed"),
    ]
}

fn for_gemini(call: Option<PlannedCall<'_>>) -> Vec<Value> {
    let part = call
        .map_or(json!({"text": "done"}), |call| json!({"functionCall": {"name": call.name, "args": call.arguments}}));
    vec![json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]})]
}
