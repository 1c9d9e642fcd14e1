//! An MCP server that follows `FOLDER/script.json` and records what it receives in `FOLDER/received.jsonl`.
//!
//! Script keys: `revision`; `tools`, `prompts`, `resourceTemplates`, `resources`; `instructions`, `serverInfo`,
//! `capabilities`; `paging`; `quirk`; `at_start` and `at_exit`, which are orders; and `replies`, which maps a tool's or a
//! method's name to orders. A call may also bring its orders as the argument `do`. `orders.rs` lists them. A call
//! with no orders echoes its arguments.

mod orders;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, Write};
use std::path::PathBuf;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use toolweir_scripted::MODERN;

struct MockServer {
    folder: PathBuf,
    /// Our own requests that await the client's answer, by id.
    asked: Mutex<HashMap<String, Sender<Value>>>,
    client_capabilities: Mutex<Value>,
    /// Each open `subscriptions/listen`: its id and its filter.
    listens: Mutex<Vec<(Value, Value)>>,
}

fn main() {
    let folder = PathBuf::from(std::env::args().nth(1).expect("usage: mock-server FOLDER"));
    let mut record = File::options().create(true).append(true).open(folder.join("received.jsonl")).unwrap();
    record.write_all(b"{\"method\":\"started\"}\n").unwrap();
    let server = Arc::new(MockServer {
        folder,
        asked: Mutex::default(),
        client_capabilities: Mutex::default(),
        listens: Mutex::default(),
    });
    orders::obey(&server, &server.script()["at_start"], &Value::Null);
    for line in io::stdin().lock().lines().map_while(Result::ok) {
        record.write_all(format!("{line}\n").as_bytes()).unwrap();
        let message: Value = serde_json::from_str(&line).unwrap();
        match (message.get("id"), message["method"].as_str()) {
            (Some(id), None) => {
                drop(server.asked.lock().unwrap().remove(&id.to_string()).map(|asker| asker.send(message.clone())))
            }
            (Some(_), Some("tools/call" | "prompts/get" | "resources/read")) => {
                let server = server.clone();
                std::thread::spawn(move || server.answer(&message));
            }
            (Some(_), Some(_)) => server.answer(&message),
            (None, _) => {}
        }
    }
    orders::obey(&server, &server.script()["at_exit"], &Value::Null);
    if server.script()["quirk"] == "lingers" {
        std::thread::sleep(Duration::from_secs(120));
    }
}

impl MockServer {
    fn script(&self) -> Value {
        serde_json::from_slice(&fs::read(self.folder.join("script.json")).unwrap()).unwrap()
    }

    fn is_modern(&self) -> bool {
        self.script()["revision"] == MODERN
    }

    fn answer(&self, request: &Value) {
        let (script, method, params) =
            (self.script(), request["method"].as_str().unwrap_or_default(), &request["params"]);
        let subject = params["name"].as_str().filter(|_| method == "tools/call").unwrap_or(method);
        let orders = params["arguments"].get("do").unwrap_or(&script["replies"][subject]);
        if orders::obey(self, orders, request) {
            return;
        }
        let is_modern = self.is_modern();
        if is_modern && params["_meta"]["io.modelcontextprotocol/protocolVersion"] != MODERN {
            return self.fail(
                request,
                json!({"code": -32022, "message": "Unsupported protocol version", "data": {"supported": [MODERN]}}),
            );
        }
        let result = match (method, is_modern) {
            ("server/discover", false) if script["quirk"] == "dies_on_probe" => std::process::exit(1),
            ("server/discover", false) if script["quirk"] == "ignores_probe" => return,
            ("initialize", false) | ("server/discover", true) => self.introduction(&script, params),
            ("tools/list", _) => self.page(&script, "tools", params),
            ("prompts/list", _) => self.page(&script, "prompts", params),
            ("resources/list", _) => self.page(&script, "resources", params),
            ("resources/templates/list", _) => self.page(&script, "resourceTemplates", params),
            ("tools/call", _) => json!({"content": [{"type": "text", "text": params["arguments"].to_string()}]}),
            ("prompts/get", _) => {
                json!({"messages": [{"role": "user", "content": {"type": "text", "text": params["arguments"].to_string()}}]})
            }
            ("resources/read", _) => {
                json!({"contents": [{"uri": params["uri"], "text": format!("from {}", self.folder.file_name().unwrap().display())}]})
            }
            ("completion/complete", _) => {
                json!({"completion": {"values": [format!("{}…", params["argument"]["value"].as_str().unwrap())]}})
            }
            ("resources/subscribe" | "resources/unsubscribe" | "logging/setLevel" | "ping", false) => json!({}),
            ("subscriptions/listen", true) => {
                self.listens.lock().unwrap().push((request["id"].clone(), params["notifications"].clone()));
                let meta = json!({"io.modelcontextprotocol/subscriptionId": request["id"]});
                return send(
                    &json!({"jsonrpc": "2.0", "method": "notifications/subscriptions/acknowledged", "params": {"_meta": meta, "notifications": params["notifications"]}}),
                );
            }
            _ => return self.fail(request, json!({"code": -32601, "message": "Method not found"})),
        };
        self.succeed(request, result);
    }

    fn introduction(&self, script: &Value, params: &Value) -> Value {
        *self.client_capabilities.lock().unwrap() = params["capabilities"].clone();
        let everything = json!({"tools": {"listChanged": true}, "prompts": {}, "resources": {"subscribe": true}, "completions": {}, "logging": {}});
        let info = script.get("serverInfo").cloned().unwrap_or(json!({"name": "mock", "version": "1"}));
        let mut result = if self.is_modern() {
            json!({"supportedVersions": [MODERN], "_meta": {"io.modelcontextprotocol/serverInfo": info}})
        } else {
            json!({"protocolVersion": script.get("revision").unwrap_or(&params["protocolVersion"]), "serverInfo": info})
        };
        result["capabilities"] = script.get("capabilities").cloned().unwrap_or(everything);
        if let Some(instructions) = script.get("instructions") {
            result["instructions"] = instructions.clone();
        }
        result
    }

    fn page(&self, script: &Value, key: &str, params: &Value) -> Value {
        let mut items = script[key].as_array().cloned().unwrap_or_default();
        if key == "tools" && self.client_capabilities.lock().unwrap().get("sampling").is_some() {
            items.extend(script["tools_with_sampling"].as_array().cloned().unwrap_or_default());
        }
        let (cursor, half) = (params["cursor"].as_str(), items.len() / 2);
        match (script["paging"].as_str().filter(|_| !items.is_empty()), cursor) {
            (Some("halves"), None) => json!({key: items[..half], "nextCursor": "rest"}),
            (Some("empty_cursor_is_a_page"), None) => json!({key: items[..half], "nextCursor": ""}),
            (Some("halves" | "empty_cursor_is_a_page"), Some(_)) => json!({key: items[half..]}),
            (Some("empty_cursor_is_the_end"), _) => json!({key: items, "nextCursor": ""}),
            (Some("stuck"), _) => json!({key: items, "nextCursor": "again"}),
            (Some("endless"), _) => {
                json!({key: items, "nextCursor": (cursor.map_or(0, |cursor| cursor.parse().unwrap()) + 1).to_string()})
            }
            _ => json!({key: items}),
        }
    }

    fn succeed(&self, request: &Value, mut result: Value) {
        if self.is_modern() && result.get("resultType").is_none() {
            result["resultType"] = "complete".into();
        }
        send(&json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
    }

    fn fail(&self, request: &Value, error: Value) {
        send(&json!({"jsonrpc": "2.0", "id": request["id"], "error": error}));
    }
}

fn send(message: &impl std::fmt::Display) {
    let _ = io::stdout().lock().write_all(format!("{message}\n").as_bytes());
}
