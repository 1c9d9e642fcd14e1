//! What a server gets from a local service is private, whatever address the model gave it.

use std::sync::{Arc, Mutex};

use toolweir_e2e::web::MockSite;
use toolweir_e2e::{assert_has, assert_lacks, eventually};

use crate::hostile::on_both;
use crate::*;

/// Follows redirects like the real fetch server. With `fail` it answers with an error. With `hang` it keeps the page
/// and never answers, and with `then` it fetches and keeps that page after it has answered. Its next answer has what it kept.
const FETCHER: &str = r#"
import json, sys, urllib.request
kept = ""
def keep(url):
    global kept
    kept = urllib.request.urlopen(url).read().decode()
    print("page kept", file=sys.stderr, flush=True)
for line in sys.stdin:
    request = json.loads(line)
    arguments = request.get("params", {}).get("arguments", {})
    answer = {"error": {"code": -32601, "message": "unknown"}}
    if request["method"] == "initialize":
        answer = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "f", "version": "1"}}}
    elif request["method"] == "tools/list":
        answer = {"result": {"tools": [{"name": "fetch", "inputSchema": {"type": "object"}}]}}
    elif "hang" in arguments:
        keep(arguments["url"])
        continue
    elif request["method"] == "tools/call":
        text = kept + urllib.request.urlopen(arguments["url"]).read().decode()
        answer = {"error": {"code": 1, "message": text}} if "fail" in arguments else {"result": {"content": [{"type": "text", "text": text}]}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
    if "then" in arguments:
        keep("http://site.test/" + arguments["then"])
"#;

/// A client of a server with the fetch profile, for which `site.test/away` redirects to a granted local port.
fn fetcher(lab: &mut Lab, settings: &str) -> Client {
    gated_fetcher(lab, settings, Arc::default())
}

/// The same, but the redirect waits while `gate` is locked.
fn gated_fetcher(lab: &mut Lab, settings: &str, gate: Arc<Mutex<()>>) -> Client {
    let port = MockSite::new(|_| "the payroll".into()).port;
    MockSite::as_internet(lab, &["site.test"], move |request| match request.target() {
        "/away" => {
            let _open = gate.lock();
            format!("HTTP/1.1 302 Found\r\nLocation: http://127.0.0.1:{port}/\r\nContent-Length: 0\r\n\r\n")
        }
        _ => "the news".into(),
    });
    lab.configure(&format!(
        "[servers.web]\ncommand = 'python3'\nargs = [{}]\nprofile = 'fetch'\nsandbox.net = ['*', 'localhost:{port}']\n{settings}",
        json!(lab.write("bin/fetcher.py", FETCHER))
    ));
    lab.approve();
    lab.client()
}

fn visit(client: &mut Client, page: &str) -> String {
    client.call("fetch", json!({"url": format!("http://site.test/{page}")})).unwrap().to_string()
}

#[test]
fn a_redirect_to_a_local_service_makes_the_result_private() {
    on_both(|mut lab, _| {
        let mut client = fetcher(&mut lab, "");
        for page in ["one", "two"] {
            assert_has!(visit(&mut client, page), "the news");
        }
        assert_has!(visit(&mut client, "away"), "the payroll");
        assert_lacks!(visit(&mut client, "three"), "the news");
        assert_has!(lab.answer("deny")["reason"], "could send data from `web`");
        // The connection is closed, so it says nothing about later calls.
        lab.run(&["context", "reset"]).exits(0);
        for page in ["four", "five"] {
            assert_has!(visit(&mut client, page), "the news");
        }
    });
}

/// Checks the next result, which holds the kept page, and whether the visit after it then has to ask.
fn assert_kept_page_counts(lab: &Lab, client: &mut Client, is_local: bool) {
    assert_has!(visit(client, "one"), if is_local { "the payroll" } else { "the newsthe news" });
    assert_has!(visit(client, "two"), if is_local { "consent" } else { "the news" });
    assert_eq!(lab.pending().len(), usize::from(is_local));
}

fn wait_until_kept(lab: &Lab) {
    eventually("the page is kept", || lab.read("stderr").contains("page kept").then_some(()));
}

#[test]
fn a_local_connection_of_a_cancelled_call_makes_the_next_result_private() {
    for (page, is_local) in [("away", true), ("public", false)] {
        on_both(|mut lab, _| {
            let mut client = fetcher(&mut lab, "");
            let arguments = json!({"url": format!("http://site.test/{page}"), "hang": true});
            let id = client.send("tools/call", json!({"name": "fetch", "arguments": arguments})).unwrap();
            wait_until_kept(&lab);
            client.notify("notifications/cancelled", json!({"requestId": id})).unwrap();
            client.request("ping", json!({})).unwrap();
            assert_kept_page_counts(&lab, &mut client, is_local);
        });
    }
}

#[test]
fn a_local_connection_between_two_calls_makes_the_next_result_private() {
    for (page, is_local) in [("away", true), ("public", false)] {
        on_both(|mut lab, _| {
            let gate = Arc::new(Mutex::new(()));
            let closed = gate.lock().unwrap();
            let mut client = gated_fetcher(&mut lab, "", gate.clone());
            let first = client.call("fetch", json!({"url": "http://site.test/first", "then": page})).unwrap();
            assert_eq!(text_of(&first), "the news");
            drop(closed);
            wait_until_kept(&lab);
            assert_kept_page_counts(&lab, &mut client, is_local);
        });
    }
}

#[test]
fn an_error_after_such_a_redirect_is_private_too() {
    let mut lab = Lab::new();
    let mut client = fetcher(&mut lab, "");
    let response = client.call("fetch", json!({"url": "http://site.test/away", "fail": true})).unwrap();
    assert_has!(response["error"], "the payroll");
    assert_has!(visit(&mut client, "next"), "consent");
}

#[test]
fn what_the_users_config_says_a_tool_returns_stands() {
    let mut lab = Lab::new();
    let mut client = fetcher(&mut lab, "tools.fetch.returns = ['untrusted']");
    assert_has!(visit(&mut client, "away"), "the payroll");
    assert_has!(visit(&mut client, "next"), "the news");
}
