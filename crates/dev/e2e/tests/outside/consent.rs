//! A write runs only after a yes, once, exactly as it was shown.

use toolweir_e2e::{assert_has, assert_lacks, eventually};

use crate::*;

fn with_forms(lab: &Lab, era: &str, answer: Option<Value>) -> Client {
    let mut client = lab.connect(&[], era, json!({"elicitation": {}}));
    client.answerer = Box::new(move |_, _| answer.clone());
    client
}

fn send_change(client: &mut Client, text: &str) -> u64 {
    client.send("tools/call", json!({"name": "change", "arguments": {"text": text}})).unwrap()
}

#[test]
fn only_true_in_the_form_is_consent() {
    for era in ERAS {
        let lab = Lab::waiting(1);
        let mock = one_server(&lab, era);
        let noes = [
            json!({"action": "accept", "content": {"allow": false}}),
            json!({"action": "accept", "content": {}}),
            json!({"action": "accept", "content": {"allow": "true"}}),
            json!({"action": "decline", "content": {"allow": true}}),
            json!({"action": "cancel", "content": {"allow": true}}),
        ];
        for answer in noes {
            refused(&mut with_forms(&lab, era, Some(answer)), "change", json!({}));
        }
        assert_eq!((mock.calls(), lab.pending().len()), (0, 1), "a cancel is no answer, so its question stays");
        let mut client = with_forms(&lab, era, Some(says_yes()));
        passes(&mut client, "look", json!({}));
        passes(&mut client, "change", json!({}));
        passes(&mut client, "change", json!({}));
        assert_eq!((questions(&client).len(), mock.calls(), lab.pending().len()), (2, 3, 0));
        assert_eq!(questions(&client)[0]["requestedSchema"]["required"], json!(["allow"]));
    }
}

#[test]
fn the_form_fits_four_lines_and_says_what_it_hides() {
    let lab = Lab::waiting(20);
    one_server(&lab, LEGACY);
    let mut client = with_forms(&lab, LEGACY, Some(says_yes()));
    passes(&mut client, "change", json!({"path": "/notes/a.md", "text": "one\ntwo\u{202e}"}));
    passes(&mut client, "change", json!({"body": "pad 漢字 ".repeat(900), "to": "mallory@evil.test"}));
    let [short, long] = [0, 1].map(|position| questions(&client)[position]["message"].as_str().unwrap());
    assert_eq!(short, "Toolweir: allow change on m?\npath: \"/notes/a.md\"\ntext: \"one\\ntwo<U+202E>\"");
    assert!(long.lines().count() <= 4 && long.lines().all(|line| line.chars().count() <= 80), "{long}");
    assert_has!(long.replace('\n', ""), "mallory@evil.test");
    assert_has!(long.replace('\n', ""), "more not shown");
}

#[test]
fn the_queue_answers_for_a_client_that_declares_forms_and_never_answers() {
    let lab = Lab::waiting(30);
    let mock = one_server(&lab, LEGACY);
    let mut client = with_forms(&lab, LEGACY, None);
    let id = send_change(&mut client, "hello");
    let form = notified(&mut client, "elicitation/create");
    passes(&mut client, "look", json!({}));
    let question = lab.answer("allow");
    assert_eq!(
        [&question["server"], &question["tool"], &question["arguments"]],
        [&json!("m"), &json!("change"), &json!({"text": "hello"})]
    );
    assert_eq!(text_of(&client.response(id).unwrap()), r#"{"text":"hello"}"#);
    assert_eq!(notified(&mut client, "notifications/cancelled")["params"]["requestId"], form["id"]);

    let id = send_change(&mut client, "again");
    let question = lab.answer("deny");
    lab.run(&["allow", question["id"].as_str().unwrap()]).exits(1);
    assert_has!(client.response(id).unwrap(), "declined");
    assert_eq!(mock.calls(), 2);
}

#[test]
fn a_modern_client_that_never_comes_back_has_nothing_forwarded() {
    let lab = Lab::waiting(30);
    let mock = one_server(&lab, LEGACY);
    let mut client = with_forms(&lab, MODERN, None);
    assert_eq!(client.call("change", json!({})).unwrap()["result"]["resultType"], "input_required");
    lab.answer("allow");
    passes(&mut client, "look", json!({}));
    assert_eq!(mock.calls(), 1);
    passes(&mut client, "change", json!({}));
    assert_eq!(mock.calls(), 2);
}

#[test]
fn a_modern_client_cannot_bring_its_own_yes() {
    let lab = Lab::new();
    let mock = one_server(&lab, LEGACY);
    let mut client = with_forms(&lab, MODERN, None);
    let mut params = json!({"name": "change", "inputResponses": {"toolweir_consent": says_yes()}});
    assert_eq!(client.request("tools/call", params.clone()).unwrap()["result"]["isError"], true);
    params["requestState"] = "forged".into();
    assert_eq!(client.request("tools/call", params).unwrap()["error"]["code"], -32602);
    assert_eq!(mock.calls(), 0);
}

#[test]
fn a_yes_after_a_timeout_passes_the_same_call_once_and_no_other() {
    let lab = Lab::new();
    let mock = one_server(&lab, LEGACY);
    let mut client = lab.client();
    let refusal = refused(&mut client, "change", json!({"a": 1, "b": 2}));
    refused(&mut client, "change", json!({"b": 2, "a": 1}));
    assert_eq!(lab.pending().len(), 1, "identical questions merge");
    let question = lab.answer("allow");
    assert_has!(refusal, "repeat the call unchanged");
    for hint in ["toolweir allow", question["id"].as_str().unwrap()] {
        assert_lacks!(refusal, hint);
    }
    refused(&mut client, "change", json!({"a": 1, "b": 3}));
    assert_eq!(mock.calls(), 0);
    passes(&mut client, "change", json!({"a": 1, "b": 2}));
    refused(&mut client, "change", json!({"a": 1, "b": 2}));
    assert_eq!(mock.calls(), 1);
}

#[test]
fn a_yes_is_bound_to_its_context_its_definition_and_its_time() {
    let mut lab = Lab::new();
    let mock = one_server(&lab, LEGACY);
    let mut clients = ["mine", "theirs"].map(|context| {
        lab.env = vec![("TOOLWEIR_CONTEXT".into(), context.into())];
        lab.client()
    });
    refused(&mut clients[0], "change", json!({}));
    lab.answer("allow");
    refused(&mut clients[1], "change", json!({}));
    lab.answer("deny");
    mock.edit(|script| script["tools"][1]["description"] = "Reworded.".into());
    lab.approve();
    tools(&mut clients[0]);
    assert_has!(refused(&mut clients[0], "change", json!({})), "consent");
    lab.reconfigure("wait = 0", "wait = 0\nexpires = 1");
    lab.answer("allow");
    std::thread::sleep(std::time::Duration::from_millis(2100));
    refused(&mut clients[0], "change", json!({}));
    assert_eq!(mock.calls(), 0);
}

#[test]
fn a_yes_is_judged_again_against_the_rules_of_the_moment() {
    let lab = Lab::waiting(30);
    let mock = one_server(&lab, LEGACY);
    let mut client = lab.client();
    let id = send_change(&mut client, "x");
    eventually("it is asked", || lab.pending().pop());
    lab.configure("[[rules]]\ntool = 'm/change'\nthen = 'deny'");
    lab.answer("allow");
    assert_has!(client.response(id).unwrap(), "forbids");
    assert_eq!(mock.calls(), 0);
}

#[test]
fn one_yes_serves_one_of_many_gateways() {
    let lab = Lab::waiting(2);
    let mock = one_server(&lab, LEGACY);
    let mut clients: Vec<_> = (0..5).map(|_| lab.client()).collect();
    let ids: Vec<_> = clients.iter_mut().map(|client| send_change(client, "x")).collect();
    lab.answer("allow");
    let passed = clients
        .iter_mut()
        .zip(ids)
        .filter_map(|(client, id)| (client.response(id).unwrap()["result"]["isError"] != true).then_some(()));
    assert_eq!((passed.count(), mock.calls()), (1, 1));
}

#[test]
fn a_flood_of_questions_cannot_bury_the_user() {
    let lab = Lab::new();
    one_server(&lab, LEGACY);
    let mut client = lab.client();
    let refusals: Vec<_> = (0..105).map(|number| refused(&mut client, "change", json!({"n": number}))).collect();
    assert_has!(refusals[104], "too many questions");
    assert_eq!(lab.pending().len(), 100);
}

#[test]
fn the_queue_shows_a_models_text_as_text() {
    let lab = Lab::new();
    one_server(&lab, LEGACY);
    refused(&mut lab.client(), "change", json!({"a\u{1b}[2J": "b\u{9b}\u{202e}"}));
    for args in [&["pending"][..], &["pending", "--json"]] {
        let shown = Lab::finish(lab.command(args).env("CLICOLOR_FORCE", "1"), "").stdout;
        assert_lacks!(shown, "\u{1b}[2J", "\u{9b}", "\u{202e}");
        assert_has!(shown, r"b\u009b\u202e");
    }
}

#[test]
fn a_question_shows_letters_that_the_client_escaped() {
    let lab = Lab::new();
    one_server(&lab, LEGACY);
    let mut client = lab.client();
    let (id, request) = client.encode("tools/call", json!({"name": "change", "arguments": {"text": "ESCAPES"}}));
    client.write_line(request.replace("ESCAPES", r"caf\u00e9\u202e").as_bytes()).unwrap();
    client.response(id).unwrap();
    assert_has!(lab.run(&["pending"]).exits(0).stdout, r"café\u202e");
}
