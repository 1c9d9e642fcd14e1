//! Rules, their conditions, and when an `allow` stops applying.

use toolweir_policy::{Method, Reason, rule_outcomes};

use crate::scene::DIARY;
use crate::*;

fn rule(then: &str, more: &str) -> String {
    format!("[[rules]]\ntool = 'm/*'\nthen = '{then}'\n{more}\n")
}

fn holds(lines: &str, condition: &str, arguments: Value) -> Option<bool> {
    let scene = Scene::new(&format!("{lines}\n{}", rule("deny", &format!("when = {}", json!(condition)))));
    scene.with_facts(Method::Tool, "look", &arguments, |facts| rule_outcomes(facts).remove(0).1.ok())
}

#[test]
fn deny_beats_ask_beats_allow_and_a_broken_condition_is_strict() {
    let outcome = |rules: &[(&str, &str)], tool| {
        Scene::new(&rules.iter().map(|(then, more)| rule(then, more)).collect::<String>()).call(tool, json!({}))
    };
    assert_eq!(outcome(&[("allow", "")], "change"), "rule");
    assert_eq!(outcome(&[("allow", ""), ("ask", "")], "look"), "ask");
    assert_eq!(outcome(&[("allow", ""), ("ask", ""), ("deny", "")], "change"), "forbidden");
    for (when, expected) in [
        ("args.missing", ["ask", "ask", "forbidden"]),
        ("1", ["ask", "ask", "forbidden"]),
        ("false", ["ask", "read", "read"]),
    ] {
        let when = &*format!("when = '{when}'");
        assert_eq!(
            [("allow", "change"), ("ask", "look"), ("deny", "look")].map(|(then, tool)| outcome(&[(then, when)], tool)),
            expected
        );
    }
    assert_eq!(Scene::new(&rule("deny", "")).outcome(Method::ReadResource, "", json!({})), "forbidden");
    assert_eq!(Scene::new("[[rules]]\ntool = 'm/change'\nthen = 'deny'").call("look", json!({})), "read");
    assert_eq!(
        Scene::new(&(rule("allow", "") + &rule("ask", "")))
            .after_untrusted("web", "get")
            .question("look", json!({}))
            .reason(),
        "One of your rules says to ask you about this call."
    );
}

#[test]
fn an_allow_stops_applying_after_untrusted_text() {
    let scene = || Scene::new(&rule("allow", "despite = ['files']"));
    for (source, tool, expected) in
        [("files", "get", "rule"), ("m", "change", "rule"), ("m", "look", "ask"), ("web", "change", "ask")]
    {
        assert_eq!(scene().after_untrusted(source, tool).call("change", json!({})), expected, "{source}/{tool}");
    }
    has(
        scene().after_untrusted("web", "get").question("change", json!({})).reason(),
        "from `web`, which the rule's `despite`",
    );
    assert_eq!(scene().suspended().question("change", json!({})).reasons, [Reason::FollowsInjection, Reason::Writes]);
}

#[test]
fn an_allow_carries_no_secret_and_only_the_text_that_it_names() {
    let scene = |source| {
        Scene::new(&format!(
            "sandbox.net = ['a.example']\n{}",
            rule("allow", &format!("when = 'true'\ncarries = ['{source}']"))
        ))
    };
    assert_eq!(scene("diary").call("change", json!({"a": DIARY})), "rule");
    has(scene("mail").question("change", json!({"a": DIARY})).reason(), "from `diary`, which the rule's `carries`");
    assert_eq!(scene("*").call("change", json!({"a": "KEY"})), "ask");
}

#[test]
fn a_condition_sees_each_kind_of_value() {
    let all = "args.a == null && args.b && args.c == 2 && args.d == 0.5 && args.e[0].f == 'g'";
    assert_eq!(holds("", all, json!({"a": null, "b": true, "c": 2, "d": 0.5, "e": [{"f": "g"}]})), Some(true));
    let is_loopback = |lines| holds(lines, "sandbox.loopbackOnly", json!({})) == Some(true);
    assert!(is_loopback("sandbox.net = ['localhost:*', '127.0.0.2:80']"));
    assert!(
        !is_loopback("sandbox.net = ['localhost:*', '10.0.0.1']") && !is_loopback("sandbox.danger_unconfined = true")
    );
    assert!(
        !settings("url = 'http://a.example'").is_loopback_only()
            && !settings("command = 'docker'\nargs = ['run', 'x']").is_loopback_only()
    );
}

#[test]
fn a_path_is_under_a_folder_only_if_every_server_would_agree() {
    for (path, folder, expected) in [
        ("~/notes/a", "/home/u/notes", Some(true)),
        ("/home/u", "~", Some(true)),
        ("/home/u/notes2", "~/notes", Some(false)),
        ("/home/u/notes/../.ssh", "~/notes", Some(false)),
        ("/link/a", "/real", Some(true)),
        ("/link/../a", "/", None),
        ("notes/a", "/", None),
        ("~other/a", "/", None),
        ("/a\0", "/", None),
    ] {
        assert_eq!(
            holds("", "args.path.isUnder(args.folder)", json!({"path": path, "folder": folder})),
            expected,
            "{path}"
        );
    }
    assert_eq!(holds("", "'/link/a'.realPath() == '/real/inner/a'", json!({})), Some(true));
}

#[test]
fn an_address_is_on_a_host_only_if_every_parser_would_agree() {
    for (url, expected) in [
        ("https://a.Docs.example.:8443/x", Some(true)),
        ("http://a.docs.example?x", Some(true)),
        ("https://docs.example/", Some(false)),
        ("https://adocs.example/", Some(false)),
        ("https://a.docs.example@b.example/", None),
        ("https://a.docs.example:1@a.docs.example/", None),
        ("https://a.docs.example\\@b.example/", None),
        ("https://a.docs.example/\n", None),
        ("ftp://a.docs.example/", None),
    ] {
        assert_eq!(holds("", "args.url.isOnHost('*.DOCS.example')", json!({"url": url})), expected, "{url}");
    }
    assert_eq!(holds("", "'https://a.example/x'.host() == 'a.example'", json!({})), Some(true));
}
