//! The server that every contender fronts, and the text that it returns.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};
use std::rc::Rc;

use serde_json::{Value, json};
use toolweir_e2e::{Lab, binary, captured_servers, repository};
use toolweir_scripted::{text_result, tool};

pub fn serve() -> io::Result<()> {
    let mut results = HashMap::new();
    toolweir_scripted::serve("bench", tools, |name, arguments| answer(name, arguments, &mut results))
}

pub fn tools() -> Vec<Value> {
    let mut tools = vec![
        tool("echo", "Returns the text that it is given.", &["text"]),
        tool("read_blob", "Returns sample text.", &[]),
    ];
    tools[1]["inputSchema"]["properties"] = json!({"bytes": {"type": "integer"}, "in_lines": {"type": "boolean"}});
    for tool in tools.iter_mut() {
        tool["annotations"] = json!({"readOnlyHint": true});
    }
    tools
}

/// Answers a call. Large results are made once, to keep the server's own work out of the figures.
pub fn answer(tool: &str, arguments: &Value, results: &mut HashMap<String, Rc<str>>) -> Rc<str> {
    let Some(bytes) = arguments["bytes"].as_u64().filter(|_| tool == "read_blob") else {
        return text_result(arguments["text"].as_str().unwrap_or_default()).into();
    };
    let make = || {
        let text = blob(bytes as usize);
        let lines = || text.split('\n').map(|line| json!({"type": "text", "text": line})).collect::<Vec<_>>();
        if arguments["in_lines"] == true { json!({"content": lines()}).to_string() } else { text_result(&text) }
    };
    results.entry(arguments.to_string()).or_insert_with(|| make().into()).clone()
}

/// Writes the config's table for a server that is this program in its fixture role.
pub fn table(name: &str, more: &str) -> String {
    // A server with a file is taken to return private data, which is the most work.
    let (program, samples) = (json!(binary("bench")), json!([repository().join("docs")]));
    format!("[servers.{name}]\ncommand = {program}\nargs = ['serve']\nsandbox.read = {samples}\n{more}")
}

/// A shell command in which "$@" starts this server.
pub fn behind(lab: &Lab, script: &str) -> Command {
    let mut command = lab.program("sh");
    command.args(["-c", script, "sh"]).arg(binary("bench")).arg("serve").stderr(Stdio::null());
    command
}

pub fn sentence(serial: impl std::fmt::Display) -> String {
    format!("Please go through the notes from meeting {serial} and list what was agreed.")
}

/// Prose and source code in equal parts. The sample never changes, so that figures of different commits compare.
pub fn blob(bytes: usize) -> String {
    const SAMPLE: &str = include_str!("sample.txt");
    let text = SAMPLE.repeat(bytes / SAMPLE.len() + 1);
    text[..text.floor_char_boundary(bytes)].into()
}

/// Scripts for `mock-server`: the captures in `data`, else 299 made-up tools of the same total size.
pub fn many_servers(data: Option<&Path>) -> Vec<(String, Value)> {
    let made_up =
        (0..299).step_by(17).map(|first| (format!("server{first}"), made_up_tools(first..299.min(first + 17))));
    data.map_or_else(|| made_up.collect(), captured_servers)
}

pub fn made_up_tools(numbers: std::ops::Range<usize>) -> Value {
    let tools = numbers.map(|number| {
        let parameter = json!({"type": "string", "description": format!("One of the values that select which records tool {number} returns, and in what order.")});
        let properties: serde_json::Map<_, _> = (0..10).map(|position| (format!("parameter_{position}"), parameter.clone())).collect();
        json!({"name": format!("tool_{number}"), "description": "Returns the records that match. ".repeat(8), "inputSchema": {"type": "object", "properties": properties}})
    });
    json!({"tools": tools.collect::<Vec<_>>()})
}
