//! What a test can make the mock do in the middle of a request. Orders are an array of one-key objects.

use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::{MockServer, send};

/// Carries out the orders, and returns whether they have dealt with the request.
pub fn obey(server: &MockServer, orders: &Value, request: &Value) -> bool {
    for (verb, object) in orders.as_array().into_iter().flatten().filter_map(|order| order.as_object()?.iter().next()) {
        let number = object.as_u64().unwrap_or_default();
        let text = |text: String| server.succeed(request, json!({"content": [{"type": "text", "text": text}]}));
        match verb.as_str() {
            "sleep" => std::thread::sleep(Duration::from_millis(number)),
            // Both name a file in the server's folder.
            "touch" => std::fs::write(server.folder.join(object.as_str().unwrap()), "").unwrap(),
            "await" => {
                while !server.folder.join(object.as_str().unwrap()).exists() {
                    std::thread::sleep(Duration::from_millis(10));
                }
            }
            "exit" => std::process::exit(number as i32),
            "stderr" => eprintln!("{}", object.as_str().map_or_else(|| "e".repeat(number as usize), Into::into)),
            "line" => send(&object.as_str().unwrap().replace("$ID", &request["id"].to_string())),
            "notify" => notify(server, object.clone(), request),
            "repeat" => {
                let (times, lines) = (object[0].as_u64().unwrap(), object[1].as_str().unwrap());
                for serial in 0..times {
                    send(&lines.replace("$N", &serial.to_string()));
                }
            }
            "daemon" => drop(
                Command::new("setsid")
                    .args(["sh", "-c", "sleep 300; :", object.as_str().unwrap()])
                    .stdin(Stdio::null())
                    .spawn(),
            ),
            last => {
                match last {
                    "silence" => {}
                    "result" => server.succeed(request, object.clone()),
                    "error" => server.fail(request, object.clone()),
                    "text" => text(object.as_str().unwrap().into()),
                    "environment" => {
                        text(json!(std::env::vars().collect::<std::collections::BTreeMap<_, _>>()).to_string())
                    }
                    // The id comes last, as the TypeScript SDK writes it.
                    "bytes" => send(&format!(
                        r#"{{"result":{{"content":[{{"type":"text","text":"{}"}}]}},"jsonrpc":"2.0","id":{}}}"#,
                        "a ".repeat(number as usize / 2),
                        request["id"]
                    )),
                    "ask" => {
                        if let Some(answer) = ask(server, object, request) {
                            text(answer.to_string());
                        }
                    }
                    other => panic!("unknown order {other}"),
                }
                return true;
            }
        }
    }
    false
}

fn notify(server: &MockServer, mut message: Value, request: &Value) {
    message["jsonrpc"] = "2.0".into();
    let method = message["method"].as_str().unwrap().to_owned();
    if method.ends_with("/progress") {
        message["params"]["progressToken"] = request["params"]["_meta"]["progressToken"].clone();
    }
    if server.is_modern() && (method.ends_with("/updated") || method.ends_with("/list_changed")) {
        let wants = |filter: &Value| match filter["resourceSubscriptions"].as_array() {
            Some(uris) => uris.contains(&message["params"]["uri"]),
            None => method.ends_with("/list_changed"),
        };
        let Some((id, _)) = server.listens.lock().unwrap().iter().find(|(_, filter)| wants(filter)).cloned() else {
            return;
        };
        message["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"] = id;
    }
    send(&message);
}

/// Asks the client a question. Returns `None` if a modern client must first repeat its request with the answer.
fn ask(server: &MockServer, question: &Value, request: &Value) -> Option<Value> {
    if server.is_modern() {
        if request["params"]["requestState"] == "the server's state" {
            return Some(request["params"]["inputResponses"]["q"].clone());
        }
        server.succeed(request, json!({"resultType": "input_required", "inputRequests": {"q": question}, "requestState": "the server's state"}));
        return None;
    }
    // It takes the id of the call in flight, which a careless proxy mistakes for that call's response.
    let (sender, answer) = mpsc::channel();
    server.asked.lock().unwrap().insert(request["id"].to_string(), sender);
    send(&json!({"jsonrpc": "2.0", "id": request["id"], "method": question["method"], "params": question["params"]}));
    let answer = answer.recv().unwrap();
    Some(answer.get("result").unwrap_or(&answer["error"]).clone())
}
