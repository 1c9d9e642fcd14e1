//! The server that every contender fronts, and the text that it returns.

use std::collections::HashMap;
use std::path::Path;
use std::{fs, io};

use serde_json::{Value, json};
use toolweir_e2e::{captured_servers, repository};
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
    tools[1]["inputSchema"]["properties"]["bytes"] = json!({"type": "integer"});
    tools.iter_mut().for_each(|tool| tool["annotations"] = json!({"readOnlyHint": true}));
    tools
}

/// Large results are made once, to keep the server's own work out of the figures.
pub fn answer(tool: &str, arguments: &Value, results: &mut HashMap<u64, String>) -> String {
    match (tool, arguments["bytes"].as_u64()) {
        ("read_blob", Some(bytes)) => {
            results.entry(bytes).or_insert_with(|| text_result(&blob(bytes as usize))).clone()
        }
        _ => text_result(arguments["text"].as_str().unwrap_or_default()),
    }
}

/// Prose and source code in equal parts: this project's manual and its plainest crate.
pub fn blob(bytes: usize) -> String {
    const SAMPLES: [&str; 6] = [
        "docs/config.md",
        "crates/wire/src/json/parse.rs",
        "docs/audit.md",
        "crates/store/src/audit/read.rs",
        "docs/architecture.md",
        "crates/wire/src/frame.rs",
    ];
    let sample: String = SAMPLES
        .iter()
        .map(|file| fs::read_to_string(repository().join(file)).expect("the benchmark runs in a checkout"))
        .collect();
    let text = sample.repeat(bytes / sample.len() + 1);
    text[..text.floor_char_boundary(bytes)].into()
}

/// Scripts for `mock-server`: the captures in `data`, else 299 made-up tools of the same total size.
pub fn many_servers(data: Option<&Path>) -> Vec<(String, Value)> {
    let made_up = |number: usize| {
        let parameter = json!({"type": "string", "description": format!("One of the values that select which records tool {number} returns, and in what order.")});
        let properties: serde_json::Map<_, _> =
            (0..10).map(|position| (format!("parameter_{position}"), parameter.clone())).collect();
        json!({"name": format!("tool_{number}"), "description": "Returns the records that match. ".repeat(8), "inputSchema": {"type": "object", "properties": properties}})
    };
    let numbers: Vec<_> = (0..299).collect();
    let servers = numbers.chunks(17).map(|numbers| {
        (format!("server{}", numbers[0]), json!({"tools": numbers.iter().copied().map(made_up).collect::<Vec<_>>()}))
    });
    data.map_or_else(|| servers.collect(), captured_servers)
}
