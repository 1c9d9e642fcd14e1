//! Servers at a `url`: both transports, redirects, lost sessions and OAuth.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use toolweir_e2e::agents::node_program;
use toolweir_e2e::served::Served;
use toolweir_e2e::web::{Request, Site};
use toolweir_e2e::{assert_has, assert_lacks, eventually, repository};

use crate::*;

fn status(code: u16, header: &str) -> String {
    format!("HTTP/1.1 {code} X\r\n{header}\r\nContent-Length: 0\r\n\r\n")
}

/// A legacy server whose tools answer with `text`.
pub fn speak(request: &Request, text: &str) -> String {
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

fn at(lab: &Lab, url: &str, more: &str) {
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
fn a_redirect_is_followed_only_within_the_origin() {
    let elsewhere = Site::new(|request| speak(request, "elsewhere"));
    let port = elsewhere.port;
    let site = Site::new(move |request| match request.target() {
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
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let site = Site::new(move |request| {
        let is_lost = request.body.contains("tools/call") && counted.fetch_add(1, Ordering::SeqCst).is_multiple_of(2);
        if is_lost { status(404, "X: y") } else { speak(request, "done") }
    });
    let lab = Lab::new();
    at(
        &lab,
        &format!("http://127.0.0.1:{}/mcp", site.port),
        "[[rules]]\ntool = 'r/change'\nthen = 'allow'\ndespite = ['*']",
    );
    lab.approve();
    let lists = || site.requests().iter().filter(|request| request.body.contains("tools/list")).count();
    let (before, mut client) = (lists(), lab.client());
    assert_eq!(passes(&mut client, "look", json!({})), "done");
    assert_eq!(lists() - before, 2, "the pins are compared again");
    assert_has!(refused(&mut client, "change", json!({})), "not repeated");
    assert_eq!(calls.load(Ordering::SeqCst), 3);
}

/// An issuer whose refresh tokens work once, with the server that it guards. `valid` is the number of the token that works.
fn issuer(valid: Arc<AtomicUsize>) -> Site {
    let issued = AtomicUsize::new(0);
    Site::new(move |request| {
        let (own, target) = (format!("http://{}", request.header("host").unwrap()), request.target());
        let query = |name: &str| {
            url::form_urlencoded::parse(target.split_once('?').unwrap().1.as_bytes())
                .find(|(key, _)| key == name)
                .unwrap()
                .1
                .into_owned()
        };
        let token = format!("access-token-number-{}", valid.load(Ordering::SeqCst));
        match target.split('?').next().unwrap() {
            "/.well-known/oauth-protected-resource/mcp" => json!({"resource": format!("{own}/mcp"), "authorization_servers": [own]}).to_string(),
            "/.well-known/oauth-authorization-server" => json!({"issuer": own, "authorization_endpoint": format!("{own}/authorize"), "token_endpoint": format!("{own}/token"), "code_challenge_methods_supported": ["S256"]}).to_string(),
            "/authorize" => status(302, &format!("Location: {}?code=c&state={}", query("redirect_uri"), query("state"))),
            "/token" if request.body.contains("code_verifier") || request.body.contains(&format!("refresh-{}", issued.load(Ordering::SeqCst))) => {
                let number = issued.fetch_add(1, Ordering::SeqCst) + 1;
                json!({"token_type": "bearer", "access_token": format!("access-token-number-{number}"), "refresh_token": format!("refresh-{number}")}).to_string()
            }
            "/mcp" if request.header("authorization") == Some(&format!("Bearer {token}")) => speak(request, &format!("you sent {token}")),
            _ => status(401, "WWW-Authenticate: Bearer"),
        }
    })
}

#[test]
fn a_login_is_private_and_many_gateways_refresh_it_once() {
    let (valid, mut lab) = (Arc::new(AtomicUsize::new(1)), Lab::new());
    let site = issuer(valid.clone());
    lab.env.push(("BROWSER".into(), repository().join("tests/conformance/browser.py").display().to_string()));
    at(&lab, &format!("http://127.0.0.1:{}/mcp", site.port), "");
    assert_has!(lab.run(&["review", "--yes"]).exits(1).stdout, "toolweir login r");
    assert_has!(lab.run(&["login", "r"]).exits(1).stdout, "--client-id");
    assert_has!(lab.run(&["login", "r", "--client-id", "app"]).exits(0).stdout, "Signed in");
    let files = std::fs::read_dir(lab.path("state/logins")).unwrap().map(|file| file.unwrap().path());
    let modes: Vec<_> = files
        .filter(|path| path.extension().unwrap() == "json")
        .map(|path| path.metadata().unwrap().permissions().mode() & 0o777)
        .collect();
    assert_eq!(modes, [0o600]);
    lab.approve();
    valid.store(2, Ordering::SeqCst);
    std::thread::scope(|scope| {
        for mut client in [(); 4].map(|()| lab.client()) {
            scope.spawn(move || assert_has!(passes(&mut client, "look", json!({})), "you sent TOOLWEIR_SECRET_"));
        }
    });
    assert_eq!(site.requests().iter().filter(|request| request.body.contains("grant_type=refresh_token")).count(), 1);
    lab.run(&["login", "r", "--forget"]).exits(0);
    assert_has!(refused(&mut lab.client(), "look", json!({})), "toolweir login r");
}

#[test]
fn a_public_server_cannot_lead_a_login_to_this_machine() {
    let (inner, mut lab) = (Site::new(|_| "{}".into()), Lab::new());
    let challenge = format!("WWW-Authenticate: Bearer resource_metadata=\"https://127.0.0.1:{}/\"", inner.port);
    let _internet = Site::as_internet(&mut lab, &["tracker.example"], move |_| status(401, &challenge));
    at(&lab, "https://tracker.example/mcp", "");
    assert_has!(lab.run(&["login", "r"]).exits(1).stdout, "only public https addresses");
    assert!(inner.requests().is_empty());
}
