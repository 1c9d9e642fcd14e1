//! OAuth logins to remote servers, with issuers on loopback.

use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use toolweir_e2e::web::MockSite;
use toolweir_e2e::{assert_has, eventually, repository};

use crate::principals::{self, log_in};
use crate::remote::{at, speak, status};
use crate::*;

/// An issuer whose refresh tokens work once, with the server that it guards. `valid` is the number of the token that works.
/// `flaw` is a replacement that it makes in each answer.
pub fn issuer(valid: Arc<AtomicUsize>, flaw: [&'static str; 2]) -> MockSite {
    let issued = AtomicUsize::new(0);
    MockSite::new(move |request| {
        let (own, target) = (format!("http://{}", request.header("host").unwrap()), request.target());
        let query = |name: &str| {
            url::form_urlencoded::parse(target.split_once('?').unwrap().1.as_bytes())
                .find(|(key, _)| key == name)
                .unwrap()
                .1
                .into_owned()
        };
        let token = format!("access-token-number-{}", valid.load(Ordering::SeqCst));
        let answer = match target.split('?').next().unwrap() {
            "/.well-known/oauth-protected-resource/mcp" => json!({"resource": format!("{own}/mcp"), "authorization_servers": [own]}).to_string(),
            "/.well-known/oauth-authorization-server" => json!({"issuer": own, "authorization_endpoint": format!("{own}/authorize"), "token_endpoint": format!("{own}/token"), "code_challenge_methods_supported": ["S256"]}).to_string(),
            "/authorize" => status(302, &format!("Location: {}?code=c&state={}", query("redirect_uri"), query("state"))),
            "/token" if request.body.contains("code_verifier") || request.body.contains(&format!("refresh-{}", issued.load(Ordering::SeqCst))) => {
                let number = issued.fetch_add(1, Ordering::SeqCst) + 1;
                json!({"token_type": "bearer", "access_token": format!("access-token-number-{number}"), "refresh_token": format!("refresh-{number}")}).to_string()
            }
            "/mcp" if request.header("authorization") == Some(&format!("Bearer {token}")) => speak(request, &format!("you sent {token}")),
            _ => status(401, "WWW-Authenticate: Bearer"),
        };
        answer.replace(flaw[0], flaw[1])
    })
}

pub fn lab_for(site: &MockSite) -> Lab {
    let mut lab = Lab::new();
    lab.env.push(("BROWSER".into(), repository().join("tests/conformance/browser.py").display().to_string()));
    at(&lab, &format!("http://127.0.0.1:{}/mcp", site.port), "");
    lab
}

#[test]
fn a_login_is_private_and_many_gateways_refresh_it_once() {
    let valid = Arc::new(AtomicUsize::new(1));
    let site = issuer(valid.clone(), ["", ""]);
    let lab = lab_for(&site);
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

/// Most issuers take a refresh token only once, so a second refresh with it would end the login.
#[test]
fn a_call_that_is_cancelled_during_a_refresh_does_not_lose_the_new_tokens() {
    let (refreshes, gate) = (Arc::new(AtomicUsize::new(0)), Arc::new(Mutex::new(())));
    let (counted, awaited) = (refreshes.clone(), gate.clone());
    let issuer = principals::issuer(move || {
        counted.fetch_add(1, Ordering::SeqCst);
        drop(awaited.lock());
    });
    let mut lab = Lab::new();
    issuer.configure(&mut lab, &["r"]);
    log_in(&lab, &["r"]);
    lab.approve();
    let mut client = lab.client();
    passes(&mut client, "look", json!({}));

    let closed = gate.lock().unwrap();
    issuer.expire_tokens();
    let call = client.send("tools/call", json!({"name": "look"})).unwrap();
    eventually("the issuer is asked", || (refreshes.load(Ordering::SeqCst) == 1).then_some(()));
    client.notify("notifications/cancelled", json!({"requestId": call})).unwrap();
    // The cancel passes through several tasks, and each round trip lets at least one of them run.
    for _ in 0..4 {
        let ping = client.send("ping", json!({})).unwrap();
        client.response(ping).unwrap();
    }
    drop(closed);
    assert_eq!(passes(&mut client, "look", json!({})), "account 1");
    assert_eq!(refreshes.load(Ordering::SeqCst), 1);
}

#[test]
fn a_public_server_cannot_lead_a_login_to_this_machine() {
    let (inner, mut lab) = (MockSite::new(|_| "{}".into()), Lab::new());
    let challenge = format!("WWW-Authenticate: Bearer resource_metadata=\"https://127.0.0.1:{}/\"", inner.port);
    let _internet = MockSite::as_internet(&mut lab, &["tracker.example"], move |_| status(401, &challenge));
    at(&lab, "https://tracker.example/mcp", "");
    assert_has!(lab.run(&["login", "r"]).exits(1).stdout, "only public https addresses");
    assert!(inner.requests().is_empty());
}

#[test]
fn a_login_ends_before_the_token_if_the_resource_or_the_issuer_is_in_doubt() {
    for (flaw, reason) in [
        (["/mcp\"", "/other\""], "not for itself"),
        (["\"issuer\":\"http:", "\"issuer\":\"https:"], "another issuer"),
        (["S256", "plain"], "PKCE"),
        (["?code=c", "?iss=other&code=c"], "does not come from the issuer"),
        (["\"issuer\"", "\"authorization_response_iss_parameter_supported\":true,\"issuer\""], "does not come from"),
    ] {
        let site = issuer(Arc::new(AtomicUsize::new(1)), flaw);
        assert_has!(lab_for(&site).run(&["login", "r", "--client-id", "app"]).exits(1).stdout, reason);
        assert!(site.requests().iter().all(|request| request.target() != "/token"));
    }
}

#[test]
fn a_callback_with_another_state_changes_nothing() {
    let site = issuer(Arc::new(AtomicUsize::new(1)), ["", ""]);
    let mut lab = lab_for(&site);
    let browser = lab.write(
        "browser",
        "#!/bin/sh\n$HONEST \"$(echo \"$1\" | sed s/state=/state=x/)\" || touch $0.refused\n$HONEST \"$1\"",
    );
    std::fs::set_permissions(&browser, PermissionsExt::from_mode(0o755)).unwrap();
    let honest = std::mem::replace(&mut lab.env[0].1, browser.display().to_string());
    lab.env.push(("HONEST".into(), honest));
    assert_has!(lab.run(&["login", "r", "--client-id", "app"]).exits(0).stdout, "Signed in");
    assert!(lab.path("browser.refused").exists());
}

#[test]
fn a_challenge_is_read_whether_or_not_it_keeps_to_the_grammar() {
    for challenge in [
        r#"WWW-Authenticate: Basic realm="a", Bearer scope="notes", error_description="no \" scope=admin""#,
        r#"WWW-Authenticate: Bearer realm=https://tracker.example/ scope="notes""#,
        r#"WWW-Authenticate: Bearer scope=notes error_description="no \" scope=admin" x-scope="admin""#,
    ] {
        let site = issuer(Arc::new(AtomicUsize::new(1)), ["WWW-Authenticate: Bearer", challenge]);
        assert_has!(lab_for(&site).run(&["login", "r", "--client-id", "app"]).exits(0).stdout, "&scope=notes&");
    }
}
