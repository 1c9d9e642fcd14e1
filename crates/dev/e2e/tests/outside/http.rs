//! `toolweir serve`: who gets in, what headers may say, and how streams and sessions behave.

use toolweir_e2e::console::browser;
use toolweir_e2e::served::{HttpConnection, Served, modern_call, rpc};
use toolweir_e2e::web::{HttpMessage, MockSite};
use toolweir_e2e::{assert_has, assert_lacks, eventually};

use crate::*;

fn served() -> (Lab, Mock, Served) {
    let lab = Lab::new();
    let mock = one_server(&lab, LEGACY);
    let served = Served::new(&lab);
    (lab, mock, served)
}

#[test]
fn only_a_token_from_no_foreign_page_gets_in() {
    let (_lab, mock, served) = served();
    let status = |changes: &[(&str, &str)]| served.call("/mcp", "look", json!({}), changes).target().to_owned();
    let (own, almost) = (format!("http://127.0.0.1:{}", served.port), format!("Bearer {}", &served.token[1..]));
    for (header, value, expected) in [
        ("authorization", "", "401"),
        ("authorization", "Bearer ", "401"),
        ("authorization", &almost, "401"),
        ("origin", "null", "403"),
        ("origin", "https://foreign.example", "403"),
        ("origin", "http://127.0.0.1:1", "403"),
        ("host", "rebound.example", "403"),
        ("host", "localhost.rebound.example", "403"),
        ("content-type", "text/plain", "415"),
    ] {
        assert_eq!(status(&[(header, value)]), expected, "{header}: {value}");
    }
    assert_eq!(mock.calls(), 0);
    assert_eq!([status(&[]), status(&[("origin", &own)]), status(&[("host", "LOCALHOST:9")])], ["200"; 3]);
    assert_eq!(
        ["GET /healthz", "GET /metrics"]
            .map(|line| served.send(line, &[("authorization", "")], "").target().to_owned()),
        ["200", "401"]
    );
    assert_has!(served.send("GET /metrics", &[], "").body, "toolweir_verdicts_total{verdict=\"allow\"} 3");
    let mut connection = HttpConnection::to(served.port).unwrap();
    let head: String = served
        .headers(&[("content-length", "99999999")])
        .iter()
        .map(|(name, value)| format!("{name}: {value}\r\n"))
        .collect();
    std::io::Write::write_all(connection.0.get_mut(), format!("POST /mcp HTTP/1.1\r\n{head}\r\n").as_bytes()).unwrap();
    assert_has!(connection.read_to("at most"), "413");
}

#[test]
fn no_page_in_a_real_browser_can_call_a_tool_even_with_the_token() {
    let (lab, mock, served) = served();
    let headers = json!({"authorization": format!("Bearer {}", served.token), "content-type": "application/json", "mcp-protocol-version": MODERN, "mcp-method": "tools/call", "mcp-name": "look"});
    let (port, body) = (served.port, json!(modern_call("look", json!({}))));
    // Once it has given out its page, the site's address leads to the gateway, as after a change in DNS.
    let site = MockSite::new(move |request| {
        match request.target().strip_prefix("/page?") {
        Some(target) => format!(
            "<body><script>const send = options => fetch('{target}/mcp', {{method: 'POST', body: {body}, ...options}}).then(answer => answer.status, () => 'blocked');
            Promise.all([send({{headers: {headers}}}), send({{mode: 'no-cors'}})]).then(all => document.body.textContent = 'got ' + all)</script>"
        ),
        None => {
            let mut gateway = HttpConnection::to(port).unwrap().0;
            std::io::Write::write_all(gateway.get_mut(), (request.head.clone() + &request.body).as_bytes()).unwrap();
            HttpMessage::read(&mut gateway).map(|answer| answer.head + &answer.body).unwrap()
        }
    }
    });
    let visit = |host: &str, target: &str| {
        let flags = [
            "--headless",
            "--no-sandbox",
            "--disable-background-networking",
            "--virtual-time-budget=5000",
            "--host-resolver-rules=MAP rebound.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--dump-dom",
        ];
        Lab::finish(lab.program(browser()).args(flags).arg(format!("http://{host}:{}/page?{target}", site.port)), "")
            .stdout
    };
    assert_has!(visit("127.0.0.1", &format!("http://127.0.0.1:{port}")), "got blocked,0");
    assert_has!(visit("rebound.example", ""), "got 403,403");
    assert_eq!(mock.calls(), 0);
    assert_has!(visit("127.0.0.1", ""), "got 200,401");
}

#[test]
fn headers_must_agree_with_the_body_in_either_era() {
    let lab = Lab::new();
    let mut tool = open_tool("look", true);
    tool["inputSchema"]["properties"] = json!({"region": {"type": "string", "x-mcp-header": "Region"}});
    let mock = lab.mock("m", json!({"tools": [tool, open_tool("change", false)]}), "");
    lab.approve();
    let served = Served::new(&lab);
    let region = ("mcp-param-region", "=?base64?WsO8cmljaA==?=");
    let call = |changes: &[(&str, &str)]| served.call("/mcp", "look", json!({"region": "Zürich"}), changes);
    let wrong: [&[_]; 7] = [
        &[],
        &[("mcp-param-region", "Bern")],
        &[region, ("mcp-name", "change")],
        &[region, ("mcp-method", "")],
        &[region, ("mcp-name", "look"), ("mcp-name", "look")],
        &[region, ("mcp-protocol-version", LEGACY)],
        &[region, ("mcp-protocol-version", "")],
    ];
    for answer in wrong.map(call) {
        assert_eq!((answer.target(), answer.body.contains("-32020")), ("400", true), "{answer:?}");
    }
    let (mut connection, mut headers) = (HttpConnection::to(served.port).unwrap(), served.headers(&[]));
    connection.open_session(&mut headers).unwrap();
    headers.push(("mcp-name".into(), "look".into()));
    assert_has!(
        connection.exchange("POST /mcp", &headers, &rpc(1, "tools/call", json!({"name": "change"}))).unwrap().body,
        "-32020"
    );
    assert_eq!(mock.calls(), 0);
    assert_has!(call(&[region, ("mcp-name", "=?base64?bG9vaw==?=")]).body, "Zürich");
}

#[test]
fn each_token_has_its_own_servers_consents_and_sessions_until_it_is_revoked() {
    let lab = Lab::new();
    lab.mock("other", json!({"tools": [open_tool("look", true)]}), "");
    let mock = one_server(&lab, MODERN);
    let served = Served::new(&lab);
    let bearer = format!("Bearer {}", lab.run(&["token", "add", "robot", "--server", "m"]).exits(0).stdout.trim());
    let robot = [("authorization", bearer.as_str())];
    assert_eq!(served.call("/mcp/other", "look", json!({}), &robot).target(), "404");
    assert_has!(served.call("/mcp", "other__look", json!({}), &robot).body, "Unknown tool");
    assert_has!(served.call("/mcp/m", "change", json!({}), &[]).body, "consent");
    lab.answer("allow");
    assert_has!(served.call("/mcp/m", "change", json!({}), &robot).body, "consent");
    assert_eq!(mock.calls(), 0);
    assert_lacks!(served.call("/mcp/m", "change", json!({}), &[]).body, "consent");
    assert!(lab.log(&[]).iter().any(|record| record["context"] == "token:robot"));
    assert_lacks!(served.call("/mcp/m", "look", json!({"do": [{"text": bearer}]}), &[]).body, &bearer[7..]);

    let (mut connection, mut headers) = (HttpConnection::to(served.port).unwrap(), served.headers(&[]));
    connection.open_session(&mut headers).unwrap();
    let session = ("mcp-session-id", headers[4].1.as_str());
    assert_eq!(
        [&[session, robot[0]][..], &[session]]
            .map(|changes| served.send("POST /mcp", changes, &rpc(1, "ping", json!({}))).target().to_owned()),
        ["404", "200"]
    );
    lab.run(&["token", "revoke", "robot"]).exits(0);
    assert_eq!(served.call("/mcp/m", "look", json!({}), &robot).target(), "401");
}

#[test]
fn a_legacy_stream_resumes_and_a_modern_one_cancels_when_its_connection_is_lost() {
    let (_lab, mock, served) = served();
    let log = json!({"notify": {"method": "notifications/message", "params": {"level": "error", "data": "working"}}});
    let (mut connection, mut headers) = (HttpConnection::to(served.port).unwrap(), served.headers(&[]));
    connection.open_session(&mut headers).unwrap();
    let slow = json!({"name": "look", "arguments": {"do": [log, {"sleep": 300}, {"text": "the answer"}]}});
    connection.write("POST /mcp", &headers, &rpc(1, "tools/call", slow)).unwrap();
    assert_has!(connection.read_to("working"), "id: 1-1");
    connection = HttpConnection::to(served.port).unwrap();
    headers.push(("last-event-id".into(), "1-1".into()));
    connection.write("GET /mcp", &headers, "").unwrap();
    assert_lacks!(connection.read_to("the answer"), "working");
    assert_eq!((mock.calls(), mock.received("notifications/cancelled").len()), (1, 0));

    let headers =
        served.headers(&[("mcp-protocol-version", MODERN), ("mcp-method", "tools/call"), ("mcp-name", "look")]);
    let mut connection = HttpConnection::to(served.port).unwrap();
    connection.write("POST /mcp", &headers, &modern_call("look", json!({"do": [{"sleep": 20000}]}))).unwrap();
    eventually("the call has arrived", || (mock.calls() == 2).then_some(()));
    drop(connection);
    eventually("it is cancelled", || mock.received("notifications/cancelled").pop());
}

#[test]
fn a_signal_lets_open_calls_finish() {
    let (lab, mock, mut served) = served();
    let headers =
        served.headers(&[("mcp-protocol-version", MODERN), ("mcp-method", "tools/call"), ("mcp-name", "look")]);
    let mut connection = HttpConnection::to(served.port).unwrap();
    connection
        .write("POST /mcp", &headers, &modern_call("look", json!({"do": [{"sleep": 500}, {"text": "finished"}]})))
        .unwrap();
    eventually("the call has arrived", || (mock.calls() == 1).then_some(()));
    Lab::finish(lab.program("sh").args(["-c", &format!("kill {}", served.child.id())]), "").exits(0);
    connection.read_to("finished");
    assert!(served.child.wait().unwrap().success());
    lab.run(&["log", "--verify"]).exits(0);
}

#[test]
fn another_address_needs_tls_or_a_declared_proxy() {
    let mut lab = Lab::new();
    assert_has!(lab.run(&["serve", "--listen", "0.0.0.0:0"]).exits(2).output, "--tls-cert", "--behind-proxy");
    lab.env.push(("TOOLWEIR_TOKEN".into(), "short".into()));
    assert_has!(lab.run(&["serve", "--listen", "0.0.0.0:0", "--behind-proxy"]).exits(2).output, "could be guessed");
    assert_eq!(Served::new(&lab).send("GET /metrics", &[], "").target(), "200");
}

#[test]
fn a_token_of_the_users_own_choosing_never_reaches_the_model() {
    let mut lab = Lab::new();
    one_server(&lab, LEGACY);
    lab.env.push(("TOOLWEIR_TOKEN".into(), "plain-words-only".into()));
    let answer =
        Served::new(&lab).call("/mcp", "look", json!({"do": [{"text": "plain-words-only, plain words"}]}), &[]);
    assert_has!(answer.body, "TOOLWEIR_SECRET_", ", plain words");
    assert_lacks!(answer.body, "plain-words-only");
}

#[test]
fn with_a_certificate_it_serves_only_tls() {
    let (far, mut near) = (Lab::new(), Lab::new());
    one_server(&far, LEGACY);
    let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let [chain, key] = [("chain.pem", identity.cert.pem()), ("key.pem", identity.signing_key.serialize_pem())]
        .map(|(name, text)| far.write(name, text).display().to_string());
    let served = Served::with(&far, &["--tls-cert", &chain, "--tls-key", &key]);
    assert!(HttpConnection::to(served.port).unwrap().exchange("GET /healthz", &served.headers(&[]), "").is_err());
    near.configure(&format!(
        "[servers.far]\nurl = 'https://localhost:{}/mcp'\nheaders.Authorization = 'Bearer {}'",
        served.port, served.token
    ));
    assert_has!(near.run(&["review", "--yes"]).exits(1).stdout, "certificate");
    near.env.push(("SSL_CERT_FILE".into(), chain));
    near.approve();
    assert_has!(passes(&mut near.client(), "look", json!({"text": "over TLS"})), "over TLS");
}
