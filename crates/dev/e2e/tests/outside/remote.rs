//! Servers at a `url`: both transports, redirects and lost sessions.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use toolweir_e2e::served::Served;
use toolweir_e2e::web::{HttpMessage, MockSite};
use toolweir_e2e::{assert_has, assert_lacks, eventually, node_program};

use crate::*;

pub fn status(code: u16, header: &str) -> String {
    format!("HTTP/1.1 {code} X\r\n{header}\r\nContent-Length: 0\r\n\r\n")
}

/// A legacy server whose tools answer with `text`.
pub fn speak(request: &HttpMessage, text: &str) -> String {
    let message: Value = serde_json::from_str(&request.body).unwrap_or_default();
    let result = match message["method"].as_str() {
        Some("initialize") => json!({"protocolVersion": LEGACY, "capabilities": {"tools": {}}}),
        Some("tools/list") => json!({"tools": [open_tool("look", true), open_tool("change", false)]}),
        Some("tools/call") => json!({"content": [{"type": "text", "text": text}]}),
        Some("notifications/initialized") => return status(202, "X: y"),
        _ => return status(405, "X: y"),
    };
    let body = format!("{:#}", json!({"jsonrpc": "2.0", "id": message["id"], "result": result}));
    format!(
        "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nMcp-Session-Id: s\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

pub fn at(lab: &Lab, url: &str, more: &str) {
    lab.configure(&format!("[servers.r]\nurl = '{url}'\n{more}"));
}

#[test]
fn a_real_server_works_on_both_transports_and_scan_sees_its_open_door() {
    for (transport, path) in [("streamableHttp", "mcp"), ("sse", "sse")] {
        let (lab, port) =
            (Lab::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
        let mut command = lab.program(node_program("mcp-server-everything"));
        let server = command
            .arg(transport)
            .env("PORT", port.to_string())
            .stdout(std::process::Stdio::null())
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap();
        let _server = scopeguard::guard(server, |mut server| _ = server.kill().and_then(|()| server.wait()));
        eventually("it listens", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());
        at(&lab, &format!("http://127.0.0.1:{port}/{path}"), "");
        lab.approve();
        for era in ERAS {
            assert_eq!(passes(&mut lab.connect(&[], era, json!({})), "echo", json!({"message": "a\nb"})), "Echo: a\nb");
        }
        if path == "mcp" {
            assert_has!(lab.run(&["scan"]).exits(1).stdout, "foreign Origin", "needs no token", "beyond loopback");
        }
    }
}

#[test]
fn a_modern_server_gets_fresh_headers_and_never_the_inbound_token() {
    let far = Lab::new();
    let mut tool = open_tool("look", true);
    tool["inputSchema"]["properties"] = json!({"region": {"type": "string", "x-mcp-header": "Region"}});
    let mock = far.mock("m", json!({"tools": [tool]}), "");
    far.approve();
    let (upstream, lab) = (Served::new(&far), Lab::new());
    let secret = lab.write("home/token", format!("{}\r\n", upstream.token));
    at(
        &lab,
        &format!("http://localhost:{}/mcp", upstream.port),
        &format!("headers.Authorization = 'Bearer ${{KEY}}'\nsecrets.KEY.from = 'file:{}'", secret.display()),
    );
    lab.approve();
    assert_has!(passes(&mut lab.client(), "look", json!({"region": " Zürich"})), "Zürich");
    assert_has!(
        Served::new(&lab).call("/mcp", "look", json!({"region": "a"}), &[("mcp-param-region", "a")]).body,
        "region"
    );
    assert_eq!(mock.calls(), 2);
    assert_has!(lab.run(&["scan"]).exits(0).stdout, "in 1 server");
    assert_lacks!(lab.stored(), &upstream.token);
}

#[test]
fn the_first_call_waits_for_the_servers_stream_unless_that_never_opens() {
    for (delay, answer) in [(Duration::from_millis(100), "after the stream"), (Duration::MAX, "before the stream")] {
        let is_opening = AtomicBool::new(false);
        let site = MockSite::new(move |request| {
            if request.body.contains("notifications/initialized") {
                is_opening.store(true, Ordering::SeqCst);
            } else if request.head.starts_with("GET") {
                std::thread::sleep(delay);
                is_opening.store(false, Ordering::SeqCst);
            }
            speak(request, if is_opening.load(Ordering::SeqCst) { "before the stream" } else { "after the stream" })
        });
        let lab = Lab::new();
        at(&lab, &format!("http://127.0.0.1:{}/mcp", site.port), "");
        lab.approve();
        assert_eq!(passes(&mut lab.client(), "look", json!({})), answer);
    }
}

#[test]
fn a_redirect_is_followed_only_within_the_origin() {
    let elsewhere = MockSite::new(|request| speak(request, "elsewhere"));
    let port = elsewhere.port;
    let site = MockSite::new(move |request| match request.target() {
        "/near" => status(307, "Location: /mcp"),
        "/far" => status(307, &format!("Location: http://127.0.0.1:{port}/mcp")),
        _ => speak(request, "line one\nline two"),
    });
    let lab = Lab::new();
    at(&lab, &format!("http://127.0.0.1:{}/near", site.port), "headers.X-Key = 'decoy'");
    lab.approve();
    assert_eq!(passes(&mut lab.client(), "look", json!({})), "line one\nline two");
    lab.reconfigure("/near", "/far");
    assert_has!(lab.run(&["review", "--yes"]).exits(1).stdout, "another origin");
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn after_a_lost_session_a_read_is_repeated_and_a_write_is_not() {
    let body = r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"No valid session ID"}}"#;
    recovers_from(status(404, "X: y"));
    recovers_from(format!("HTTP/1.1 400 X\r\nContent-Length: {}\r\n\r\n{body}", body.len()));
}

fn recovers_from(loss: String) {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let site = MockSite::new(move |request| {
        let is_lost = request.body.contains("tools/call") && counted.fetch_add(1, Ordering::SeqCst).is_multiple_of(2);
        if is_lost { loss.clone() } else { speak(request, "done") }
    });
    let lab = allowing_changes(&site);
    let lists = || site.requests().iter().filter(|request| request.body.contains("tools/list")).count();
    let (before, mut client) = (lists(), lab.client());
    assert_eq!(passes(&mut client, "look", json!({})), "done");
    assert_eq!(lists() - before, 2, "the pins are compared again");
    assert_has!(refused(&mut client, "change", json!({})), "not repeated");
    assert_eq!(calls.load(Ordering::SeqCst), 3);
}

/// Many connection pools send a request again when a kept connection closes without a byte of an answer.
#[test]
fn a_write_is_not_sent_again_when_its_kept_connection_closes_in_silence() {
    let site = MockSite::new(|request| {
        if request.body.contains("\"change\"") {
            // This ends the connection's thread, which closes it.
            std::panic::resume_unwind(Box::new(()));
        }
        speak(request, "done")
    });
    let lab = allowing_changes(&site);
    let mut client = lab.client();
    passes(&mut client, "look", json!({}));
    assert_has!(refused(&mut client, "change", json!({})), "not repeated");
    assert_eq!(passes(&mut client, "look", json!({})), "done");
    assert_eq!(site.requests().iter().filter(|request| request.body.contains("\"change\"")).count(), 1);
}

#[test]
fn a_call_outlives_the_stream_for_notifications() {
    let streams = Arc::new(AtomicUsize::new(0));
    let opened = streams.clone();
    let site = MockSite::new(move |request| {
        if request.head.starts_with("GET") && opened.fetch_add(1, Ordering::SeqCst) == 0 {
            return "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: 12\r\n\r\nretry: 900\n\n"
                .into();
        } else if request.body.contains("tools/call") {
            std::thread::sleep(std::time::Duration::from_secs(3));
        }
        speak(request, "done")
    });
    let lab = Lab::new();
    at(&lab, &format!("http://127.0.0.1:{}/mcp", site.port), "[[rules]]\ntool = 'r/change'\nthen = 'allow'");
    lab.approve();
    streams.store(0, Ordering::SeqCst);
    assert_eq!(passes(&mut lab.client(), "change", json!({})), "done");
    assert!(streams.load(Ordering::SeqCst) > 1);
}

#[test]
fn a_stream_that_stays_open_after_its_answer_is_let_go() {
    let site = MockSite::new(|request| {
        let id = serde_json::from_str::<Value>(&request.body).unwrap_or_default()["id"].take();
        let answer = json!({"jsonrpc": "2.0", "id": id, "result": {"content": []}});
        let endless = format!("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: {answer}\n\n");
        if request.body.contains("tools/call") { endless } else { speak(request, "") }
    });
    let lab = Lab::new();
    at(&lab, &format!("http://127.0.0.1:{}/mcp", site.port), "");
    lab.approve();
    let mut client = lab.client();
    for _ in 0..100 {
        passes(&mut client, "look", json!({}));
    }
    let open = || std::fs::read_dir(format!("/proc/{}/fd", client.child.id())).unwrap().count();
    eventually("its connections are closed", || (open() < 40).then_some(()));
}

/// A lab whose approved server is at `site`, and may run `change` without a question.
pub fn allowing_changes(site: &MockSite) -> Lab {
    let lab = Lab::new();
    at(
        &lab,
        &format!("http://127.0.0.1:{}/mcp", site.port),
        "[[rules]]\ntool = 'r/change'\nthen = 'allow'\ndespite = ['*']",
    );
    lab.approve();
    lab
}
