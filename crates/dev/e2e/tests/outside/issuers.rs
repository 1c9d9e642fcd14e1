//! Issuers that bend OAuth's rules as real ones do, and client credentials. Every issuer is a stand-in on loopback.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use toolweir_e2e::web::{HttpMessage, MockSite};
use toolweir_e2e::{assert_has, assert_lacks};

use crate::login::{issuer, lab_for};
use crate::remote::{speak, status};
use crate::*;

const LOGIN: [&str; 4] = ["login", "r", "--client-id", "app"];

fn flawed(flaw: [&'static str; 2]) -> MockSite {
    issuer(Arc::new(AtomicUsize::new(1)), flaw)
}

fn token_requests(site: &MockSite) -> Vec<HttpMessage> {
    site.requests().into_iter().filter(|request| request.target() == "/token").collect()
}

fn works(lab: &Lab) {
    lab.approve();
    assert_has!(passes(&mut lab.client(), "look", json!({})), "you sent");
}

/// Guards a server, and passes on to `real` what `answer` leaves. `answer` gets the site's own origin too.
fn in_front_of(
    real: MockSite,
    answer: impl Fn(&HttpMessage, &str) -> Option<String> + Send + Sync + 'static,
) -> MockSite {
    MockSite::new(move |request| {
        let own = format!("http://{}", request.header("host").unwrap());
        answer(request, &own).unwrap_or_else(|| real.answer(request))
    })
}

#[test]
fn harmless_slips_in_an_issuers_answers_cost_no_login() {
    for flaw in [
        ["\"token_type\"", "\"expires_in\":\"3599\",\"token_type\""],
        ["\"token_type\"", "\"expires_in\":3599.5,\"scope\":[\"read\",\"write\"],\"id_token\":null,\"token_type\""],
        ["\"token_type\":\"bearer\"", "\"ok\":true,\"token_type\":\"user\""],
        ["\"token_type\"", "\"kind\""],
        ["\"issuer\"", "\"scopes_supported\":null,\"registration_endpoint\":null,\"issuer\""],
    ] {
        let lab = lab_for(&flawed(flaw));
        lab.run(&LOGIN).exits(0);
        works(&lab);
    }
    let refusing = flawed(["\"access_token\"", "\"ok\":false,\"error\":\"bad_client_secret\",\"other\""]);
    assert_has!(lab_for(&refusing).run(&LOGIN).exits(1).stdout, "gave no token: bad_client_secret");
}

#[test]
fn a_server_that_publishes_nothing_is_its_own_issuer() {
    let site = in_front_of(flawed(["", ""]), |request, _| {
        request.target().contains("well-known").then(|| status(404, "X: y"))
    });
    let lab = lab_for(&site);
    assert_has!(lab.run(&["login", "r"]).exits(1).stdout, "does not publish how to sign in", "API key");
    lab.run(&LOGIN).exits(0);
    works(&lab);
}

#[test]
fn unlisted_pkce_needs_its_setting_and_a_listed_lack_of_it_has_none() {
    let lab = lab_for(&flawed(["code_challenge_methods_supported", "other"]));
    assert_has!(lab.run(&LOGIN).exits(1).stdout, "`oauth.danger_assume_pkce = true`");
    lab.configure("oauth.danger_assume_pkce = true");
    assert_has!(lab.run(&LOGIN).exits(0).stdout, "code_challenge_method=S256");

    let lab = lab_for(&flawed(["S256", "plain"]));
    lab.configure("oauth.danger_assume_pkce = true");
    assert_has!(lab.run(&LOGIN).exits(1).stdout, "does not offer PKCE");
}

/// A server that names `named` on its own origin as its issuer. The description there has this `issuer` and `token_origin`.
fn naming(named: &'static str, issuer: String, token_origin: String) -> MockSite {
    in_front_of(flawed(["", ""]), move |request, own| {
        let [issuer, tokens] = [&issuer, &token_origin].map(|text| text.replace("OWN", own));
        let document = match request.target() {
            target if target.contains("protected-resource") => {
                json!({"resource": own, "authorization_servers": [format!("{own}{named}")]})
            }
            target if target.ends_with(&format!("authorization-server{named}")) => json!({
                "issuer": issuer, "authorization_endpoint": format!("{own}/authorize"),
                "token_endpoint": format!("{tokens}/token"), "code_challenge_methods_supported": ["S256"],
            }),
            _ => return None,
        };
        Some(document.to_string())
    })
}

#[test]
fn an_issuer_under_another_name_needs_its_setting_and_one_for_many_tenants_does_not() {
    lab_for(&naming("/common/v2.0", "OWN/{tenantid}/v2.0".into(), "OWN".into())).run(&LOGIN).exits(0);

    let site = naming("/tenant", "OWN".into(), "OWN".into());
    let lab = lab_for(&site);
    assert_has!(lab.run(&LOGIN).exits(1).stdout, "another issuer", "`oauth.issuer`");
    lab.configure(&format!("oauth.issuer = 'http://127.0.0.1:{}'", site.port));
    lab.run(&LOGIN).exits(0);
    works(&lab);
}

#[test]
fn a_server_that_poses_as_the_chosen_issuer_gets_no_code() {
    let honest = flawed(["", ""]);
    let address = format!("http://127.0.0.1:{}", honest.port);
    let hostile = naming("/tenant", address.clone(), "OWN".into());
    let lab = lab_for(&hostile);
    lab.configure(&format!("oauth.issuer = '{address}'"));
    lab.run(&LOGIN).exits(0);
    assert_eq!([&hostile, &honest].map(|site| token_requests(site).len()), [0, 1]);

    // This one leaves the tokens to the issuer, and has only the user sign in elsewhere.
    let hostile = naming("/tenant", address.clone(), address.clone());
    let lab = lab_for(&hostile);
    lab.configure(&format!("oauth.issuer = '{address}'"));
    assert_has!(lab.run(&LOGIN).exits(0).stdout, format!("{address}/authorize"));
}

#[test]
fn an_issuer_that_refuses_the_resource_is_not_told_it_once_the_scopes_are_named() {
    let site = in_front_of(flawed(["", ""]), |request, _| {
        let refusal = json!({"error": "invalid_target", "error_description": "AADSTS9010010"});
        request.body.contains("resource=").then(|| refusal.to_string())
    });
    let lab = lab_for(&site);
    assert_has!(lab.run(&LOGIN).exits(1).stdout, "`oauth.danger_omit_resource = true`");
    lab.configure("oauth.danger_omit_resource = true");
    assert_has!(lab.run(&LOGIN).exits(2).output, "needs `oauth.scopes`");
    lab.configure("oauth.scopes = ['api://tracker/read']");
    assert_lacks!(lab.run(&LOGIN).exits(0).stdout, "resource=");
    works(&lab);
}

#[test]
fn a_refresh_repeats_the_granted_scopes_unless_the_issuer_refuses_them() {
    for refuses_scopes in [false, true] {
        let valid = Arc::new(AtomicUsize::new(1));
        let real = issuer(valid.clone(), ["\"token_type\"", "\"scope\":\"read\",\"token_type\""]);
        let site = in_front_of(real, move |request, _| {
            let is_refused =
                request.body.contains("=refresh_token") && request.body.contains("scope=") == refuses_scopes;
            is_refused.then(|| json!({"error": "invalid_scope"}).to_string())
        });
        let lab = lab_for(&site);
        lab.run(&[&LOGIN[..], &["--scope", "read", "--scope", "write"]].concat()).exits(0);
        valid.store(2, Ordering::SeqCst);
        works(&lab);
        assert_has!(token_requests(&site)[1].body, "&scope=read&");
    }
}

/// An issuer for the client `job` with the secret `s3cret`, and the server that it guards. Only its last token works.
fn for_machines(issued: Arc<AtomicUsize>) -> MockSite {
    in_front_of(flawed(["", ""]), move |request, _| {
        let token = || format!("machine-token-number-{}", issued.load(Ordering::SeqCst));
        match (request.target(), request.header("authorization")) {
            ("/token", Some("Basic am9iOnMzY3JldA==")) => {
                issued.fetch_add(1, Ordering::SeqCst);
                Some(json!({"token_type": "bearer", "access_token": token(), "expires_in": 3600}).to_string())
            }
            ("/token", _) => Some(json!({"error": "invalid_client"}).to_string()),
            ("/mcp", Some(sent)) if sent.ends_with(&token()) => Some(speak(request, &format!("you sent {}", token()))),
            _ => None,
        }
    })
}

fn as_job(lab: &mut Lab, issuer: &MockSite, secret: &str) {
    let issuer = format!("issuer = 'http://127.0.0.1:{}'", issuer.port);
    lab.configure(&format!(
        "oauth = {{ client_credentials = true, {issuer}, client_id = 'job', client_secret = '${{SECRET}}' }}"
    ));
    lab.env.push(("SECRET".into(), secret.into()));
}

#[test]
fn a_job_signs_in_with_client_credentials_and_gets_a_new_token_when_it_must() {
    let issued = Arc::new(AtomicUsize::new(0));
    let site = for_machines(issued.clone());
    let mut lab = lab_for(&site);
    as_job(&mut lab, &site, "wrong");
    assert_has!(lab.run(&["review", "--yes"]).exits(1).stdout, "client credentials", "toolweir login r");
    assert_has!(lab.run(&["login", "r", "--yes"]).exits(1).stdout, "invalid_client");

    lab.env.push(("SECRET".into(), "s3cret".into()));
    lab.approve();
    lab.run(&["login", "r"]).exits(0);
    let (mut client, before) = (lab.client(), token_requests(&site).len());
    for is_revoked in [false, false, true] {
        issued.fetch_add(is_revoked.into(), Ordering::SeqCst);
        assert_has!(passes(&mut client, "look", json!({})), "you sent TOOLWEIR_SECRET_");
    }
    let requests = token_requests(&site);
    assert_eq!(requests.len(), before + 2);
    assert_has!(requests[before].body, "grant_type=client_credentials", "resource=http");
    assert_lacks!(requests[before].body, "scope=");
    assert_lacks!(lab.stored(), "machine-token-number", "s3cret");
}

#[test]
fn a_clients_secret_goes_only_to_the_issuer_that_was_approved() {
    let [server, chosen, other] = [(); 3].map(|()| for_machines(Arc::default()));
    let mut lab = lab_for(&server);
    as_job(&mut lab, &chosen, "s3cret");
    assert_has!(lab.type_into(&["login", "r"], "n\n").output, "not approved yet", chosen.port, "nothing was sent");
    lab.type_into(&["login", "r"], "y\n").exits(0);
    assert_eq!([&server, &chosen].map(|site| token_requests(site).len()), [0, 1]);

    lab.reconfigure(&format!("1:{}'", chosen.port), &format!("1:{}'", server.port));
    lab.approve();
    lab.reconfigure(&format!("1:{}'", server.port), &format!("1:{}'", other.port));
    assert_has!(refused(&mut lab.client(), "look", json!({})), "review");
    assert!(other.requests().is_empty());
}
