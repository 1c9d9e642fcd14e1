//! The page offers a rule only for targets that the user keeps allowing, and only where the rule works.

use toolweir_e2e::console::PageApi;
use toolweir_e2e::{assert_has, assert_lacks, node_program};

use crate::*;

fn mail(to: &str, body: &str) -> Value {
    json!({"recipients": [to], "cc": [], "subject": "Hello", "body": body})
}

/// A lab in which the user has allowed two mails to the team.
fn after_two_mails() -> (Lab, Client, PageApi) {
    let lab = Lab::new();
    lab.mock(
        "m",
        json!({"tools": [open_tool("look", true), open_tool("send", false)]}),
        "sandbox.net = ['mail.example']",
    );
    lab.approve();
    let (mut client, api) = (lab.client(), PageApi::new(&lab));
    for body in ["one", "two"] {
        assert_eq!(card_for(&mut client, &api, mail("team@example.com", body))["rule"], Value::Null);
        lab.answer("allow");
    }
    (lab, client, api)
}

fn card_for(client: &mut Client, api: &PageApi, arguments: Value) -> Value {
    refused(client, "send", arguments);
    api.ask("queue", json!({}))["questions"].as_array().unwrap().last().unwrap().clone()
}

fn accept_rule(api: &PageApi, card: &Value) -> Value {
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

#[test]
fn with_the_real_filesystem_server_a_rule_covers_one_folder_and_no_move_out_of_it() {
    let (lab, program) = (Lab::new(), json!(node_program("mcp-server-filesystem")));
    let notes = lab.path("home/notes");
    for name in ["inbox", "taxes"] {
        lab.write(&format!("home/notes/{name}/.keep"), "");
    }
    lab.configure(&format!("[servers.files]\ncommand = {program}\nargs = [{0}]\nsandbox.write = [{0}]", json!(notes)));
    lab.approve();
    let (mut client, api) = (lab.client(), PageApi::new(&lab));
    let mut third_card = |tool: &str, arguments: &dyn Fn(u8) -> Value| {
        for number in 1..=2 {
            refused(&mut client, tool, arguments(number));
            lab.answer("allow");
            passes(&mut client, tool, arguments(number));
        }
        refused(&mut client, tool, arguments(3));
        api.ask("queue", json!({}))["questions"][0].clone()
    };
    let write = |name: &str| json!({"path": notes.join(name), "content": "text"});
    let card = third_card("write_file", &|number| write(&format!("inbox/{number}.md")));
    assert_has!(accept_rule(&api, &card), format!("path is anywhere under {}/inbox.", notes.display()));
    let relative_move = |number| json!({"source": notes.join(format!("inbox/{number}.md")), "destination": format!("inbox/old{number}.md")});
    assert_eq!(third_card("move_file", &relative_move)["rule"], Value::Null);
    passes(&mut client, "write_file", write("inbox/4.md"));
    refused(&mut client, "write_file", write("taxes/4.md"));
}
