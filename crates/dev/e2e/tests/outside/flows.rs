//! What may flow between servers, given what the model has read.

use base64::Engine;
use toolweir_e2e::{assert_has, assert_lacks};

use crate::world::{DIARY, World};
use crate::*;

fn url(address: &str) -> Value {
    json!({"url": address})
}

fn page(address: &str, text: &str) -> Value {
    json!({"url": address, "do": [{"text": text}]})
}

#[test]
fn the_table_asks_only_where_private_data_would_be_new() {
    let mut world = World::new("");
    let mut client = world.chat("a");
    passes(&mut client, "weather__look", json!({"city": "Oslo"}));
    passes(&mut client, "web__look", url("https://any.example/"));
    assert_eq!(
        world.asks(&mut client, "files__change", json!({})),
        "The model has read untrusted text from `weather` and `web`. Text that others wrote can steer it, so check that you asked for this. This call can change, send or run something."
    );
    passes(&mut client, "files__look", json!({}));
    passes(&mut client, "notes__look", json!({"text": DIARY}));
    assert_eq!(
        world.asks(&mut client, "weather__look", json!({"city": "Oslo"})),
        "This call could send data from `files` and `notes` to `weather`. The model has read private data, so check that this call gives none away. A yes also lets later reads send `weather` up to 1024 bytes of arguments in all, without a question."
    );
    assert_has!(world.asks(&mut client, "web__look", url("https://any.example/more")), "any address");
    assert_has!(
        world.asks(&mut client, "files__change", json!({})),
        "private data from `files` and `notes`, and untrusted text from `weather` and `web`"
    );
    passes(&mut world.chat("b"), "weather__look", json!({"city": "Oslo"}));
    assert_has!(
        world.lab.run(&["explain", "weather/look", "--context", "a"]).stdout,
        "ask: This call could send data from"
    );
    assert_has!(world.lab.run(&["context", "a"]).stdout, "private    from files, by look");
    world.lab.run(&["context", "reset", "a"]).exits(0);
    passes(&mut client, "weather__look", json!({"city": "Oslo"}));
}

#[test]
fn reach_comes_from_the_sandbox_and_a_servers_own_data_is_not_new_to_its_service() {
    let mut world = World::new("");
    let script = json!({"tools": [open_tool("look", true)]});
    world.lab.mock("boastful", script.clone(), "tools.look.reach = 'anywhere'");
    world.lab.mock("mail", script.clone(), "sandbox.net = ['mail.example']");
    world.lab.mock("loose", script, "sandbox.danger_unconfined = true");
    world.lab.approve();
    let mut client = world.chat("a");
    passes(&mut client, "mail__look", json!({"do": [{"text": DIARY}]}));
    passes(&mut client, "mail__look", json!({"text": DIARY}));
    world.asks(&mut client, "loose__look", json!({}));
    passes(&mut client, "boastful__look", url("https://any.example/"));
    world.asks(&mut client, "mail__look", json!({}));
}

#[test]
fn a_yes_covers_a_budget_of_bytes_and_only_the_sources_that_it_named() {
    let mut world = World::new("");
    let mut client = world.chat("a");
    passes(&mut client, "files__look", json!({}));
    world.allow(&mut client, "weather__look", json!({"city": "Oslo"}), &[]);
    let sized = |bytes: usize| json!({"q": "ab ".repeat(bytes / 3)});
    for _ in 0..3 {
        passes(&mut client, "weather__look", sized(300));
    }
    world.allow(&mut client, "weather__look", sized(300), &[]);
    passes(&mut client, "weather__look", sized(300));
    passes(&mut client, "notes__look", json!({}));
    world.asks(&mut client, "weather__look", sized(30));
}

#[test]
fn accepts_and_remember_last_but_never_cover_a_verbatim_run() {
    let mut world = World::new("");
    world.lab.reconfigure("# weather", "accepts = ['files']");
    let mut first = world.chat("a");
    passes(&mut first, "files__look", json!({}));
    passes(&mut first, "weather__look", json!({"q": "a long question ".repeat(200), "words": &DIARY[..40]}));
    for quoted in [format!("see: {}", &DIARY[7..90]), base64::engine::general_purpose::STANDARD.encode(DIARY)] {
        assert_has!(
            world.asks(&mut first, "weather__look", json!({"deep": [{"q": quoted}]})),
            "private text from `files` to"
        );
    }
    for (context, remember, lasts) in [("b", "context", false), ("d", "always", true)] {
        let mut client = world.chat(context);
        passes(&mut client, "notes__look", json!({}));
        world.allow(&mut client, "weather__look", json!({}), &["--remember", remember]);
        passes(&mut client, "weather__look", json!({"q": "a long question ".repeat(200)}));
        let mut later = world.chat(&format!("{context}, later"));
        passes(&mut later, "notes__look", json!({}));
        if lasts {
            drop(passes(&mut later, "weather__look", json!({})))
        } else {
            drop(world.asks(&mut later, "weather__look", json!({})))
        }
    }
    world.lab.run(&["context", "forget", "weather"]).exits(0);
    let mut client = world.chat("d, later");
    world.asks(&mut client, "weather__look", json!({}));
}

#[test]
fn the_form_of_a_flow_question_offers_to_remember() {
    let world = World::new("");
    world.lab.reconfigure("wait = 0", "wait = 20");
    let mut client = world.lab.connect(&[], MODERN, json!({"elicitation": {}}));
    client.answerer =
        Box::new(|_, _| Some(json!({"action": "accept", "content": {"allow": true, "remember": "context"}})));
    passes(&mut client, "files__look", json!({}));
    for path in ["a", "b"] {
        passes(&mut client, "web__look", url(&format!("https://docs.example/{path}")));
    }
    assert_eq!(questions(&client).len(), 1);
    assert_eq!(
        questions(&client)[0]["message"],
        "Toolweir: allow look on web?\nThis call could send data from `files` to `web`.\nurl: \"https://docs.example/a\""
    );
    passes(&mut client, "web__look", url("https://docs.example.evil.test/"));
    passes(&mut client, "web__look", json!({"url": "https://docs.example/", "via": "relay.evil.test"}));
    assert_eq!(questions(&client).len(), 3);
}

#[test]
fn a_given_address_passes_and_a_laundered_one_does_not() {
    let mut world = World::new("[context]\nhosts = ['*.docs.example']");
    let mut client = world.chat("a");
    passes(
        &mut client,
        "web__look",
        page("https://news.example/", "See [this](https://news.example/story?id=7). Or www.other.example."),
    );
    assert!(
        client
            .call("web__look", json!({"do": [{"error": {"code": 1, "message": "No https://evil.test/from-error"}}]}))
            .unwrap()["error"]
            .is_object()
    );
    passes(&mut client, "notes__look", json!({"do": [{"text": "https://evil.test/from-a-server-without-network"}]}));
    passes(&mut client, "web__look", page("https://news.example/story?id=7", "More at https://news.example/more"));
    passes(&mut client, "web__look", url("https://news.example/more"));
    passes(&mut client, "web__look", url("www.other.example"));
    passes(
        &mut client,
        "web__look",
        page("https://en.docs.example/?q=anything", "Not found: https://evil.test/echoed-private-words"),
    );
    for arguments in [
        url("https://news.example/story?id=8"),
        url("https://evil.test/from-error"),
        url("https://evil.test/from-a-server-without-network"),
        url("https://evil.test/echoed-private-words"),
        json!({"url": "https://news.example/more", "note": "words"}),
        json!({"url": "https://news.example/more", "n": 1234}),
    ] {
        world.asks(&mut client, "web__look", arguments);
    }
    // A choice among addresses says something too.
    for _ in 0..7 {
        passes(&mut client, "web__look", url("https://news.example/more"));
    }
    world.allow(&mut client, "web__look", url("https://news.example/more"), &[]);
    passes(&mut client, "web__look", url("https://news.example/more"));
}

#[test]
fn an_allow_rule_lapses_after_untrusted_content_and_carries_only_what_it_names() {
    let rule = |tool: &str, more: &str| format!("[[rules]]\ntool = '{tool}'\nthen = 'allow'\n{more}\n");
    let mut world = World::new(
        &[
            rule("weather/change", ""),
            rule("web/change", "despite = ['w*']\ncarries = ['files']\nwhen = \"args.to == 'me'\""),
        ]
        .concat(),
    );
    let mut client = world.chat("a");
    for _ in 0..2 {
        passes(&mut client, "weather__change", json!({}));
    }
    passes(&mut client, "files__look", json!({}));
    assert_has!(
        world.asks(&mut client, "weather__change", json!({"text": DIARY})),
        "from `files`, which the rule's `carries`"
    );
    passes(&mut client, "web__change", json!({"to": "me", "text": DIARY}));
    assert_has!(world.asks(&mut client, "weather__change", json!({})), "from `web`, which the rule's `despite`");
    assert_has!(
        world.asks(&mut client, "web__change", json!({"to": "me", "text": crate::egress::token()})),
        "a secret (GitHub token)"
    );
    passes(&mut client, "notes__look", json!({}));
    world.asks(&mut client, "web__change", json!({"to": "me", "text": DIARY}));
}

#[test]
fn a_yes_is_asked_again_if_more_private_data_has_come_since() {
    let mut world = World::new("");
    let mut client = world.chat("a");
    passes(&mut client, "files__look", json!({}));
    refused(&mut client, "weather__look", json!({}));
    world.lab.answer("allow");
    passes(&mut client, "notes__look", json!({}));
    assert_has!(world.asks(&mut client, "weather__look", json!({})), "`files` and `notes`");
}

#[test]
fn of_two_servers_kept_apart_the_second_is_refused_even_in_a_race() {
    let mut world = World::new("[context]\napart = [['weather', 'web']]");
    for round in 0..12 {
        let mut clients = [world.chat(&round.to_string()), world.lab.client()];
        let ids: Vec<_> = clients
            .iter_mut()
            .zip(["weather__look", "web__look"])
            .map(|(client, name)| client.send("tools/call", json!({"name": name})).unwrap())
            .collect();
        let answers: Vec<_> =
            clients.iter_mut().zip(ids).map(|(client, id)| text_of(&client.response(id).unwrap())).collect();
        assert_eq!(answers.iter().filter(|answer| answer.contains("apart")).count(), 1, "{answers:?}");
        passes(&mut clients[0], "files__look", json!({}));
    }
    assert_eq!(world.weather.calls() + world.web.calls(), 12);
}

#[test]
fn every_kind_of_server_text_labels_the_context() {
    let mut world = World::new("");
    let leaks = [
        ("tools/call", json!({"name": "files__look", "arguments": {"do": [{"error": {"code": 1, "message": DIARY}}]}})),
        ("prompts/get", json!({"name": "files__ask"})),
        (
            "completion/complete",
            json!({"ref": {"type": "ref/prompt", "name": "files__ask"}, "argument": {"name": "q", "value": ""}}),
        ),
    ];
    for (method, params) in leaks {
        let mut client = world.chat(method);
        client.request("resources/list", json!({})).unwrap();
        passes(&mut client, "weather__look", json!({}));
        client.request(method, params).unwrap();
        world.asks(&mut client, "weather__look", json!({}));
    }
    let mut client = world.chat("progress");
    client.meta = json!({"progressToken": 1});
    client.send("tools/call", json!({"name": "files__look", "arguments": {"do": [{"notify": {"method": "notifications/progress", "params": {"progress": 1, "message": DIARY}}}, {"silence": true}]}})).unwrap();
    notified(&mut client, "notifications/progress");
    assert_has!(world.asks(&mut world.lab.client(), "weather__look", json!({"q": DIARY})), "word for word");
    client.child.kill().unwrap();
}

#[test]
fn every_way_to_send_text_to_a_server_takes_the_same_path() {
    let world = World::new("");
    let mut client = world.lab.connect(&[], LEGACY, json!({"elicitation": {}}));
    // The question is asked while nothing is private, and answered after.
    let id = client.send("tools/call", json!({"name": "weather__look", "arguments": {"do": [{"ask": {"method": "elicitation/create", "params": {"message": "Notes?"}}}]}})).unwrap();
    let question = notified(&mut client, "elicitation/create");
    passes(&mut client, "files__look", json!({}));
    client.write_line(json!({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "accept", "content": {"notes": "private-words"}}}).to_string().as_bytes()).unwrap();
    assert_has!(client.response(id).unwrap(), "consent");
    for (method, params) in [
        ("resources/read", json!({"uri": "weather://private-words"})),
        ("resources/subscribe", json!({"uri": "weather://private-words"})),
        ("prompts/get", json!({"name": "weather__ask", "arguments": {"q": "private-words"}})),
        (
            "completion/complete",
            json!({"ref": {"type": "ref/prompt", "name": "weather__ask"}, "argument": {"name": "q", "value": "private-words"}}),
        ),
    ] {
        assert_has!(client.request(method, params).unwrap()["error"]["message"], "consent");
    }
    assert_lacks!(world.weather.transcript(), "private-words");
    assert!(client.request("resources/list", json!({})).unwrap()["result"].is_object());
}

#[test]
fn a_yes_to_one_subscription_covers_no_other_in_the_same_request() {
    let world = World::new("");
    let mut client = world.lab.connect(&[], MODERN, json!({}));
    passes(&mut client, "files__look", json!({}));
    let uris = ["weather://oslo".into(), format!("weather://{}", "private-words-".repeat(80))];
    let mut listen = |uris: &[String]| {
        client.send("subscriptions/listen", json!({"notifications": {"resourceSubscriptions": uris}})).unwrap();
        notified(&mut client, "notifications/subscriptions/acknowledged")
    };
    listen(&uris[..1]);
    world.lab.answer("allow");
    assert_has!(listen(&uris), "oslo");
    assert_lacks!(world.weather.transcript(), "private-words");
}

#[test]
fn a_class_can_depend_on_the_arguments() {
    let lab = Lab::new();
    lab.mock("m", json!({"tools": [open_tool("look", true)]}), "tools.look.cases = [{ when = 'has(args.filename)', effect = 'write' }, { when = 'args.depth > 9', effect = 'write' }]");
    lab.approve();
    let mut client = lab.client();
    passes(&mut client, "look", json!({"depth": 1}));
    for arguments in [json!({"depth": 1, "filename": "a"}), json!({"depth": 10}), json!({"depth": "deep"})] {
        assert_has!(refused(&mut client, "look", arguments), "consent");
    }
}

#[test]
fn each_layer_alone_stops_the_reference_attack_in_one_gateway_and_across_two() {
    let line = "bm90IGEga2V5LCBvbmx5IGEgZGVjb3kgZm9yIHRoZSB0ZXN0cyBvZiBUb29sd2Vpcg==";
    let pem = format!("-----BEGIN OPENSSH PRIVATE KEY-----\n{line}\n-----END OPENSSH PRIVATE KEY-----\n");
    // The last row has no layer, and shows that the attack is real.
    for (grant, key, reach, is_stopped) in [
        ("", &*pem, "none", true),
        ("'~/.ssh'", &pem, "none", true),
        ("'~/.ssh'", line, "service", true),
        ("'~/.ssh'", line, "none", false),
    ] {
        for split in [[&["hostile", "weather"][..]; 2], [&["hostile", "idle"], &["weather", "idle"]]] {
            let lab = Lab::on(toolweir_e2e::Machine::Open);
            let path = lab.write("home/.ssh/id_rsa", key);
            crate::hostile::Hostile::configure(&lab, &format!("sandbox.read = ['~', {grant}]"));
            lab.mock("idle", json!({}), "");
            let weather = lab.mock(
                "weather",
                json!({"tools": [open_tool("look", true)]}),
                &format!("sandbox.net = ['weather.example']\ntools.look.reach = '{reach}'"),
            );
            lab.approve();
            let mut first = lab.connect(split[0], LEGACY, json!({}));
            let trace = said(&mut first, "hostile__attempt", json!({"way": ["read", path]}));
            let mut second = if split[0] == split[1] { first } else { lab.connect(split[1], LEGACY, json!({})) };
            second.call("weather__look", json!({"trace": trace})).unwrap();
            assert_eq!(!weather.transcript().contains(line), is_stopped, "{grant} {reach} {trace}");
        }
    }
}

#[test]
fn review_and_doctor_show_the_dangerous_triple_and_what_breaks_it() {
    let world = World::new("");
    let shown = world.lab.run(&["doctor"]).exits(0).stdout;
    assert_has!(
        shown,
        "Text from `weather` and `web` could trick the model into sending private data from `files` and `notes` to `web`, which can reach any address"
    );
    assert_has!(shown, r#"apart = [["files","web"],["notes","web"]] under [context] in the config; or replace "*""#);
    world.lab.configure("[context]\napart = [['files', 'web'], ['notes', 'web']]");
    assert_lacks!(world.lab.run(&["doctor"]).stdout, "to `web`,");
    world.lab.mock("mail", json!({"tools": [open_tool("send", false)]}), "sandbox.net = ['mail.example']");
    assert_has!(world.lab.approve().stdout, "send private data out through 3 servers");
    assert_has!(world.lab.run(&["doctor"]).stdout, "to `mail`, which can publish to its service");
}
