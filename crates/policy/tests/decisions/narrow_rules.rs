//! An offered rule binds every target of its call, and is offered only where it works.

use std::path::Path;

use toolweir_policy::Method;
use toolweir_policy::decide::narrow_rule::{NarrowRule, UserFiles};

use crate::scene::{DIARY, OWN_PLACEHOLDER};
use crate::*;

fn rule_for(tool: &str, arguments: &Value) -> Option<NarrowRule> {
    let files = UserFiles { home: Path::new("/home/u"), is_folder: |path| path.ends_with("next.js") };
    NarrowRule::for_call("m", tool, doc(arguments).root(), files)
}

/// Checks which calls run unasked under the rule that is made from `call`.
#[track_caller]
fn binds(call: Value, covered: &[Value], others: &[Value]) {
    binds_for("send", call, covered, others);
}

#[track_caller]
fn binds_for(tool: &str, call: Value, covered: &[Value], others: &[Value]) {
    let rule = rule_for(tool, &call).expect("a rule is offered");
    let scene = Scene::new(&format!("[[rules]]\ntool = 'm/change'\nthen = 'allow'\nwhen = '''{} '''", rule.when));
    assert_eq!(scene.call("change", call.clone()), "rule", "{}", rule.when);
    for (changes, expected) in covered.iter().map(|call| (call, "rule")).chain(others.iter().map(|call| (call, "ask")))
    {
        let mut changed = call.clone();
        changed.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        assert_eq!(scene.call("change", changed), expected, "{changes} under {}", rule.when);
    }
}

#[test]
fn a_file_binds_its_folder_and_its_content_stays_free() {
    binds(
        json!({"path": "~/notes/a.md", "content": "one"}),
        &[json!({"path": "/home/u/notes/deep/b.md", "content": "two"})],
        &[
            json!({"path": "~/notes/../b.md"}),
            json!({"path": "~/notes2/b.md"}),
            json!({"to": "x"}),
            json!({"content": {"to": "x"}}),
        ],
    );
    binds(
        json!({"source": "~/in/a.md", "destination": "~/old/a.md"}),
        &[json!({"source": "~/in/b.md", "destination": "~/old/c.md"})],
        &[json!({"destination": "~/taxes/a.md"}), json!({"destination": "old/a.md"})],
    );
    let edit = json!({"oldText": "a", "newText": "b"});
    binds(
        json!({"path": "~/notes/a.md", "edits": [edit], "dryRun": false}),
        &[json!({"edits": [edit, {"oldText": "c", "newText": "d"}]})],
        &[json!({"edits": [edit, {"oldText": "c", "newText": "d", "path": "/x"}]})],
    );
    binds(
        json!({"paths": ["~/in/a.md"]}),
        &[json!({"paths": ["~/in/b.md", "~/in/c.md"]})],
        &[json!({"paths": ["~/in/b.md", "~/c.md"]}), json!({"paths": []})],
    );
}

#[test]
fn a_folder_or_a_file_in_a_wide_folder_binds_only_itself() {
    for (name, path, neighbour) in [
        ("repo_path", "/home/u/code/shop.v2", "/home/u/code/payroll"),
        ("path", "/home/u/code/shop", "/home/u/code/payroll"),
        ("path", "/home/u/code/next.js", "/home/u/code/payroll"),
        ("path", "/etc/motd.txt", "/etc/hosts.txt"),
        ("path", "/home/u/a.md", "/home/u/b.md"),
        ("path", "/home/u/.config/a.toml", "/home/u/.config/b.toml"),
        ("route", "/api/v1/a.json", "/api/v1/b.json"),
    ] {
        binds(json!({name: path}), &[], &[json!({name: neighbour})]);
    }
}

#[test]
fn every_argument_that_is_not_known_as_content_is_bound() {
    binds(
        json!({"recipients": ["team@example.com"], "cc": [], "subject": "a", "body": "b"}),
        &[json!({"subject": "c", "body": "d e"})],
        &[
            json!({"recipients": ["stranger@evil.example"]}),
            json!({"recipients": ["team@example.com", "x"]}),
            json!({"cc": ["x"]}),
        ],
    );
    binds(
        json!({"who": "a\"l\\i\nce é", "room": 7, "text": "a"}),
        &[json!({"text": "b"})],
        &[json!({"who": "bob"}), json!({"room": 8})],
    );
    binds(
        json!({"message": {"to": "team", "body": "a"}}),
        &[json!({"message": {"body": "b", "to": "team"}})],
        &[
            json!({"message": {"to": "eve", "body": "a"}}),
            json!({"message": {"to": "team", "body": "a", "bcc": "eve"}}),
        ],
    );
    binds(json!({"channel": "a", "subject": "eve@evil.example"}), &[], &[json!({"subject": "mallory@evil.example"})]);
}

#[test]
fn a_title_or_a_message_that_may_name_the_target_is_bound() {
    let (page, other) = (json!({"wiki": "team", "title": "My drafts", "text": "a"}), [json!({"title": "Main page"})]);
    for tool in ["edit_page", "create_or_update_page", "save"] {
        binds_for(tool, page.clone(), &[json!({"text": "b"})], &other);
    }
    binds_for("createPage", page, &other, &[json!({"wiki": "public"})]);
    binds_for("publish", json!({"bus": "a", "subject": "orders.test"}), &[], &[json!({"subject": "orders.live"})]);
    binds_for("reply", json!({"account": "a", "message": "18c2f", "body": "b"}), &[], &[json!({"message": "99a01"})]);
    binds_for("commit", json!({"repo": "a", "message": "Fix it"}), &[json!({"message": "Tidy"})], &[]);
}

#[test]
fn no_rule_is_made_when_a_target_cannot_be_bound() {
    for arguments in [
        json!({"source": "/home/u/notes/inbox/3.md", "destination": "inbox/old3.md"}),
        json!({"path": "/home/u/notes/../3.md"}),
        json!({"paths": ["~/a/1.md", "~/b/2.md"]}),
        json!({"cc": [], "urgent": true, "body": "b"}),
        json!({"id": 18446744073709551615u64}),
        json!({"to": "team", "data": "x".repeat(400)}),
        json!({"to": "team", "body": OWN_PLACEHOLDER}),
    ] {
        assert_eq!(rule_for("change", &arguments), None, "{arguments}");
    }
    let call = json!({"session": "a", "text": "ls"});
    assert_eq!(
        ["post", "runCommand", "delete_note", "po*"].map(|tool| rule_for(tool, &call).is_some()),
        [true, false, false, false]
    );
}

#[test]
fn the_words_name_every_argument() {
    assert_eq!(
        rule_for("send", &json!({"to": ["a@b.example"], "file": "~/out/a.pdf", "subject": "s", "body": "b"}))
            .unwrap()
            .words,
        r#"m/send will run without a question when file is anywhere under /home/u/out and to is ["a@b.example"]. Its body and subject may be any text."#
    );
}

#[test]
fn a_rule_is_offered_only_if_it_would_let_this_call_pass() {
    let settles = |scene: Scene, body: &str| {
        let call = json!({"to": "team", "body": body});
        scene.with_facts(Method::Tool, "change", &call, |facts| {
            rule_for("change", &call).unwrap().question_spared(facts).is_some()
        })
    };
    let scene = |more: &str| Scene::new(&format!("sandbox.net = ['a.example']\n{more}"));
    assert!(settles(scene("").after_private("files").after_untrusted("m", "change"), "hello"));
    assert!(!settles(scene("").after_untrusted("m", "look"), "hello"));
    assert!(!settles(scene("").suspended(), "hello"));
    assert!(!settles(scene(""), "KEY"));
    assert!(!settles(scene("").after_private("diary"), DIARY));
    for then in ["ask", "allow"] {
        assert!(!settles(scene(&format!("[[rules]]\ntool = 'm/*'\nthen = '{then}'")), "hello"), "{then}");
    }
}
