//! What earlier releases stored opens whole. `tests/stored/VERSION` was written by the release with those formats.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use toolweir_e2e::served::Served;
use toolweir_e2e::web::MockSite;
use toolweir_e2e::{assert_has, assert_lacks, repository};

use crate::principals::{Holder, log_in};
use crate::remote::speak;
use crate::world::DIARY;
use crate::*;

/// The secret of the token `robot` in the samples.
const ROBOT: &str = "twr_c0e43a87db5954fbc0db75191b0d3815fd3c368e160b489e1cb95cf6e5b2e8ec";

/// A user who signs in at once.
const BROWSER: &str = r#"#!/usr/bin/env python3
import sys, urllib.parse, urllib.request
query = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(sys.argv[1]).query))
urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{query['redirect_uri']}?code=c&state={query['state']}")
"#;

fn sample(version: u32) -> (Lab, MockSite) {
    copy_of(&repository().join(format!("crates/dev/e2e/tests/stored/{version}")))
}

/// The site is the samples' server and its issuer. Its tools say which login they were called with.
fn copy_of(sample: &Path) -> (Lab, MockSite) {
    let mut lab = Lab::new();
    Lab::finish(lab.program("cp").arg("-r").arg(sample.join(".")).arg(lab.path("")), "").exits(0);
    let site = MockSite::as_internet(&mut lab, &["tracker.example"], |request| {
        let own = "https://tracker.example";
        match (request.target(), request.header("authorization")) {
            ("/.well-known/oauth-protected-resource/mcp", _) => json!({"resource": format!("{own}/mcp"), "authorization_servers": [own]}).to_string(),
            ("/.well-known/oauth-authorization-server", _) => json!({"issuer": own, "authorization_endpoint": format!("{own}/authorize"), "token_endpoint": format!("{own}/token"), "code_challenge_methods_supported": ["S256"]}).to_string(),
            ("/token", _) => json!({"token_type": "bearer", "access_token": "the-newer-token"}).to_string(),
            (_, Some("Bearer the-stored-token")) => speak(request, "first login"),
            (_, Some("Bearer the-newer-token")) => speak(request, "newer login"),
            _ => crate::remote::status(401, "WWW-Authenticate: Bearer"),
        }
    });
    let browser = lab.write("browser", BROWSER);
    std::fs::set_permissions(&browser, PermissionsExt::from_mode(0o755)).unwrap();
    lab.env.extend(
        [("URL", "https://tracker.example/mcp"), ("TOOLWEIR_CONTEXT", "chat"), ("BROWSER", browser.to_str().unwrap())]
            .map(|(name, value)| (name.into(), value.into())),
    );
    (lab, site)
}

/// Each answer that holds for good, as its principal, kind and subject.
fn remembered(lab: &Lab) -> Vec<String> {
    let contexts: Value = serde_json::from_str(&lab.run(&["context", "--json"]).exits(0).stdout).unwrap();
    let describe = |answer: &Value| ["principal", "kind", "subject"].map(|key| answer[key].as_str().unwrap()).join(" ");
    let mut answers: Vec<_> = contexts["remembered"].as_array().unwrap().iter().map(describe).collect();
    answers.sort();
    answers
}

#[test]
fn the_files_of_format_version_1_open_whole() {
    let (lab, site) = sample(1);
    assert_has!(lab.run(&["log", "--verify"]).exits(0).stdout, "Intact: 7 records in 4 chains");
    assert_eq!(lab.log(&["--server", "web", "--verdict", "approved"]).len(), 1);
    lab.run(&["review", "--check"]).exits(0);
    assert_has!(lab.run(&["token", "list"]).exits(0).stdout, "robot: web");

    let mut client = lab.client();
    passes(&mut client, "web__look", json!({}));
    assert_eq!(lab.log(&["-n", "1"])[0]["reason"], "accepts");
    refused(&mut client, "web__look", json!({"text": DIARY}));
    assert_has!(json!(lab.pending()), "private text from `notes`");
    assert!(site.requests().iter().all(|request| request.header("authorization") == Some("Bearer the-stored-token")));

    lab.run(&["init", "--undo"]).exits(0);
    assert_eq!(lab.read("project/mcp.json"), r#"{"mcpServers": {"db": {"command": "db"}}}"#);
}

#[test]
fn a_token_of_version_1_keeps_every_answer_and_its_open_questions_and_a_new_token_gets_none() {
    let (lab, _site) = sample(1);
    // More rows than the sample has, as version 1 wrote them.
    let rows = "
        INSERT INTO agreements VALUES ('', 'root', 'web', '/project'), ('', 'dismissed', 'web', 'harmless'),
            ('', 'host', 'web', 'docs.example'), ('token:robot', 'host', 'web', 'once.example');
        INSERT INTO contexts VALUES ('token:robot', 'e', '', 10, strftime('%s'));
        INSERT INTO handles VALUES ('name:token:robot', 'token:robot');
        INSERT INTO labels VALUES ('token:robot', 'finding', 'web', 'doubtful', 0);
        INSERT INTO questions VALUES
            ('aaaaa', 'a', 'call', 'web', 'change', '{\"n\":1}', '', 'token:robot', '[]', strftime('%s'), NULL, NULL, 0),
            ('bbbbb', 'b', 'finding', 'web', 'doubtful', '{}', '', '', '[]', strftime('%s'), NULL, NULL, 0);";
    let script = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])";
    Lab::finish(lab.program("python3").args(["-c", script]).arg(lab.path("state/state.db")).arg(rows), "").exits(0);

    lab.run(&["token", "add", "later"]).exits(0);
    let answers = ["accepts notes", "dismissed harmless", "host docs.example", "root /project"];
    let expected = ["local", "token:robot"].map(|principal| answers.map(|answer| format!("{principal} {answer}")));
    assert_eq!(remembered(&lab), expected.concat());
    let robots_context = || lab.run(&["context", "token:robot"]).exits(0).stdout;
    assert_has!(robots_context(), "once.example without asking, for the token robot", "injection");
    let questions: Vec<_> =
        lab.pending().into_iter().filter(|question| question["principal"] == "token:robot").collect();
    assert_eq!(json!([questions[0]["arguments"], questions[1]["kind"]]), json!([{"n": 1}, "finding"]));
    lab.run(&["allow", questions[1]["id"].as_str().unwrap()]).exits(0);
    assert_lacks!(robots_context(), "injection");
}

#[test]
fn a_login_of_version_1_serves_those_who_had_it_until_the_last_logs_out() {
    let (lab, _site) = sample(1);
    let served = Served::new(&lab);
    let (robot, later) = (Holder { served: &served, token: ROBOT.into() }, Holder::new(&lab, &served, "later"));
    assert_eq!(robot.call("look", json!({})), "first login");
    assert_has!(later.call("web__look", json!({})), "toolweir login web --token later");
    lab.configure("[servers.second]\nurl = '${URL}'");
    assert_has!(lab.run(&["review", "--yes", "second"]).exits(1).stdout, "toolweir login second");
    lab.reconfigure("[servers.second]\nurl = '${URL}'", "");

    log_in(&lab, &["web"]);
    let mut person = lab.client();
    assert_eq!(
        ["web__look", "notes__look"].map(|tool| passes(&mut person, tool, json!({}))),
        ["newer login", "first login"]
    );
    assert_has!(lab.run(&["login", "notes", "--forget"]).exits(0).stdout, "toolweir login web --token robot --forget");
    assert_has!(refused(&mut lab.client(), "notes__look", json!({})), "toolweir login notes");
    assert_has!(lab.stored(), "the-stored-token");
    assert_has!(lab.run(&["login", "web", "--token", "robot", "--forget"]).exits(0).stdout, "deleted");
    assert_lacks!(lab.stored(), "the-stored-token");
}

#[test]
fn the_files_of_format_version_2_open_whole() {
    check_version_2(&sample(2).0);
}

/// With `TOOLWEIR_WRITE_SAMPLE=FOLDER`, this also leaves there what it wrote.
#[test]
fn what_this_version_writes_opens_whole_elsewhere() {
    let (lab, _site) = sample(1);
    // A context that has rested for weeks would lose its fingerprints when the next one is made.
    passes(&mut lab.client(), "web__look", json!({}));
    {
        let served = Served::new(&lab);
        let tester = Holder::new(&lab, &served, "tester");
        for server in ["notes", "web"] {
            log_in(&lab, &[server, "--token", "tester"]);
        }
        tester.call("notes__look", json!({}));
        assert_has!(tester.call("web__look", json!({"q": "news"})), "consent");
        lab.run(&["allow", lab.pending()[0]["id"].as_str().unwrap(), "--remember", "always"]).exits(0);
        assert_eq!(tester.call("web__look", json!({"q": "news"})), "newer login");
    }
    // The last process to close the database puts all of it into one file.
    lab.run(&["context"]).exits(0);
    std::fs::remove_dir_all(lab.path("state/ports")).unwrap();
    let folder = std::env::var_os("TOOLWEIR_WRITE_SAMPLE").map_or(lab.path("sample"), Into::into);
    std::fs::create_dir(&folder).unwrap();
    Lab::finish(
        lab.program("cp").arg("-r").args(["config", "project", "state"].map(|part| lab.path(part))).arg(&folder),
        "",
    )
    .exits(0);
    check_version_2(&copy_of(&folder).0);
}

/// Version 1's sample after the upgrade, with a new token `tester` that has its own logins and an answer.
fn check_version_2(lab: &Lab) {
    lab.run(&["log", "--verify"]).exits(0);
    let answer = lab.log(&["--verdict", "approved"]).pop().unwrap();
    assert_eq!([&answer["principal"], &answer["remembered"]], ["token:tester", "always"]);
    lab.run(&["review", "--check"]).exits(0);
    assert_has!(lab.run(&["token", "list"]).exits(0).stdout, "tester: all servers", "robot: web");
    assert_eq!(
        remembered(lab),
        ["local", "token:robot", "token:tester"].map(|principal| format!("{principal} accepts notes"))
    );

    let mut client = lab.client();
    assert_eq!(passes(&mut client, "web__look", json!({})), "first login");
    refused(&mut client, "web__look", json!({"text": DIARY}));
    assert_has!(json!(lab.pending()), "private text from `notes`");

    let served = Served::new(lab);
    let tester =
        Holder { served: &served, token: lab.run(&["token", "rotate", "tester"]).exits(0).stdout.trim().into() };
    assert_eq!(tester.call("web__look", json!({"q": "weather"})), "newer login");
    assert_eq!(lab.log(&["-n", "1"])[0]["reason"], "accepts");
    assert_eq!(Holder { served: &served, token: ROBOT.into() }.call("look", json!({})), "first login");

    lab.run(&["init", "--undo"]).exits(0);
    assert_eq!(lab.read("project/mcp.json"), r#"{"mcpServers": {"db": {"command": "db"}}}"#);
}

#[test]
fn a_home_of_version_1_stays_with_the_user_and_their_tokens_and_a_new_token_gets_its_own() {
    let (lab, _site) = sample(1);
    let server = json!(repository().join("tests/real/hostile_server.py"));
    lab.reconfigure(
        "[servers.web]\nurl = \"${URL}\"",
        &format!("[servers.web]\ncommand = 'python3'\nargs = [{server}]"),
    );
    // Its name holds the config's path, so no sample can have it.
    let config = lab.path("config/toolweir.toml");
    let name = toolweir_wire::Digest::of(&[b"web", config.as_os_str().as_encoded_bytes()]).short(8);
    lab.write(&format!("state/homes/web-{name}/note"), "from before");
    lab.run(&["review", "--yes", "--trust-hints", "web"]).exits(0);
    let (served, read) = (Served::new(&lab), json!({"way": ["read", "~/note"]}));
    assert_eq!(passes(&mut lab.client(), "web__attempt", read.clone()), "from before");
    assert_eq!(Holder { served: &served, token: ROBOT.into() }.call("attempt", read.clone()), "from before");
    assert_has!(Holder::new(&lab, &served, "later").call("web__attempt", read), "FileNotFoundError");

    // The record of a home, as its first version is written.
    let record: Value = serde_json::from_str(&lab.read(&format!("state/home-records/web-{name}.json"))).unwrap();
    let (program, links) = (&record["program"], json!([]));
    assert_eq!(
        record,
        json!({"version": 1, "config": config, "server": "web", "principal": "local", "program": program, "is_shared": true, "links": links})
    );
}
