//! The page offers a rule only for targets that the user keeps allowing, and only where the rule works.

use toolweir_e2e::console::Api;
use toolweir_e2e::{assert_has, assert_lacks};

use crate::*;

fn mail(to: &str, body: &str) -> Value {
    json!({"recipients": [to], "cc": [], "subject": "Hello", "body": body})
}

/// A lab in which the user has allowed two mails to the team.
fn after_two_mails() -> (Lab, Client, Api) {
    let lab = Lab::new();
    lab.mock(
        "m",
        json!({"tools": [open_tool("look", true), open_tool("send", false)]}),
        "sandbox.net = ['mail.example']",
    );
    lab.approve();
    let (mut client, api) = (lab.client(), Api::new(&lab));
    for body in ["one", "two"] {
        assert_eq!(card_for(&mut client, &api, mail("team@example.com", body))["rule"], Value::Null);
        lab.answer("allow");
    }
    (lab, client, api)
}

fn card_for(client: &mut Client, api: &Api, arguments: Value) -> Value {
    refused(client, "send", arguments);
    api.ask("queue", json!({}))["questions"].as_array().unwrap().last().unwrap().clone()
}

fn accept_rule(api: &Api, card: &Value) -> Value {
    let mut sends = card["answers"].as_array().unwrap().last().unwrap()["sends"].clone();
    sends["id"] = card["id"].clone();
    api.ask("answer", sends)
}

#[test]
fn a_rule_is_offered_for_the_allowed_recipient_and_covers_no_other() {
    let (lab, mut client, api) = after_two_mails();
    assert_eq!(card_for(&mut client, &api, mail("stranger@evil.example", "three"))["rule"], Value::Null);
    let [third, fourth] = ["three", "four"].map(|body| card_for(&mut client, &api, mail("team@example.com", body)));
    assert_has!(third["rule"]["words"].as_str().unwrap(), r#"recipients is ["team@example.com"]"#);
    assert_has!(accept_rule(&api, &third), "The rule was added to", "toolweir.toml");
    assert_has!(accept_rule(&api, &fourth), "no longer on offer");
    assert_eq!(lab.read("config/toolweir.toml").matches("[[rules]]").count(), 1);
    passes(&mut client, "send", mail("team@example.com", "five"));
    refused(&mut client, "send", mail("stranger@evil.example", "five"));
    let log = json!(lab.log(&[]));
    assert_has!(log, "rule-added");
    assert_lacks!(log, "team@example.com");
}

#[test]
fn no_rule_is_offered_or_taken_where_it_would_not_work() {
    let (lab, mut client, api) = after_two_mails();
    let with_secret = mail("team@example.com", &format!("The key is ghp_{}", "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"));
    let card = card_for(&mut client, &api, with_secret);
    assert_has!(card["reason"], "secret");
    assert_eq!(card["rule"], Value::Null);

    let offered = card_for(&mut client, &api, mail("team@example.com", "three"));
    assert!(offered["rule"].is_object());
    passes(&mut client, "look", json!({}));
    assert_has!(accept_rule(&api, &offered), "nothing was allowed or added");
    assert_eq!(card_for(&mut client, &api, mail("team@example.com", "four"))["rule"], Value::Null);
    assert_lacks!(lab.read("config/toolweir.toml"), "rules");
}
