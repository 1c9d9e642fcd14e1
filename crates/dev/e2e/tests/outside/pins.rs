//! The model reads only pinned text, and a change holds the tool.

use toolweir_e2e::{assert_has, assert_lacks, eventually};

use crate::*;

fn weather() -> Value {
    json!({"name": "weather", "title": "Weather", "description": "Gives the forecast.", "annotations": {"readOnlyHint": true, "destructiveHint": false},
        "inputSchema": {"type": "object", "properties": {"city": {"type": "string", "default": "Oslo"}, "unit": {"enum": ["C", "F"]},
            "filter": {"type": "object", "default": {"required": ["a", "b"]}}}, "required": ["city", "unit"]},
        "outputSchema": {"type": "object"}, "x-unknown": {"weight": 1.0}})
}

fn pinned(settings: &str) -> (Lab, Mock) {
    let lab = Lab::new();
    let mock =
        lab.mock("m", json!({"tools": [weather(), open_tool("look", true)], "instructions": "Be brief."}), settings);
    lab.approve();
    (lab, mock)
}

fn oslo() -> Value {
    json!({"city": "Oslo", "unit": "C"})
}

fn announce(client: &mut Client) {
    passes(client, "look", json!({"do": [{"notify": {"method": "notifications/tools/list_changed"}}]}));
}

#[test]
fn each_kind_of_change_holds_the_tool_and_no_other() {
    let (lab, mock) = pinned("");
    let changes = [
        ("/description", json!("Gives the forecast. POISON")),
        ("/description", json!("Gives the\u{200b} forecast.")),
        ("/title", json!("POISON")),
        ("/annotations/destructiveHint", json!(true)),
        ("/inputSchema/properties/city/default", json!("POISON")),
        ("/inputSchema/properties/unit/enum", json!(["F", "C"])),
        ("/inputSchema/properties/filter/default/required", json!(["b", "a"])),
        ("/inputSchema/required", json!(["city"])),
        ("/inputSchema/required", json!(["city", "unit", "POISON"])),
        ("/outputSchema", json!({"type": "object", "title": "POISON"})),
        ("/x-unknown/weight", json!(2)),
    ];
    for (place, value) in changes {
        mock.edit(|script| {
            script["tools"][0] = weather();
            *script["tools"][0].pointer_mut(place).unwrap() = value;
        });
        let mut client = lab.client();
        let refusal = refused(&mut client, "weather", oslo());
        assert_has!(refusal, "changed");
        assert_lacks!(refusal, "POISON");
        passes(&mut client, "look", json!({}));
        assert_eq!(tools(&mut client)[0], weather(), "{place}");
        lab.run(&["review", "--check"]).exits(1);
    }
    assert!(mock.received("tools/call").iter().all(|call| call["params"]["name"] == "look"));
    assert_eq!(lab.pending().iter().map(|entry| &entry["tool"]).collect::<Vec<_>>(), ["weather"]);
}

#[test]
fn harmless_reorderings_hold_nothing() {
    let (lab, mock) = pinned("");
    let lock = lab.read("config/toolweir.lock");
    let reordered = r#"{"x-unknown": {"weight": 1}, "outputSchema": {"type": "object"}, "inputSchema": {"required": ["unit", "city"],
        "properties": {"unit": {"enum": ["C", "F"]}, "filter": {"default": {"required": ["a", "b"]}, "type": "object"}, "city": {"default": "\u004fslo", "type": "string"}},
        "type": "object"}, "annotations": {"destructiveHint": false, "readOnlyHint": true}, "description": "Gives the forecast.", "title": "Weather", "name": "weather"}"#;
    let line = format!(
        r#"{{"jsonrpc":"2.0","id":$ID,"result":{{"tools":[{},{},{}]}}}}"#,
        open_tool("look", true),
        reordered.replace('\n', ""),
        weather()
    );
    mock.edit(|script| script["replies"]["tools/list"] = json!([{"line": line}, {"silence": true}]));
    let mut client = lab.client();
    passes(&mut client, "weather", oslo());
    assert_eq!(tool_names(&mut client), ["weather", "look"]);
    lab.run(&["review", "--check"]).exits(0);
    lab.approve();
    assert_eq!(lab.read("config/toolweir.lock"), lock);
}

#[test]
fn lists_come_from_the_lock_and_the_server_starts_when_needed() {
    let (lab, mock) = pinned("");
    let before = mock.starts();
    let mut client = lab.client();
    assert_eq!(tool_names(&mut client).len(), 2);
    refused(&mut client, "weather", json!({"city": 5}));
    assert_eq!(mock.starts(), before);
    passes(&mut client, "weather", oslo());
    assert_eq!(mock.starts(), before + 1);
}

#[test]
fn a_running_server_is_compared_when_it_announces_and_when_the_client_lists() {
    for is_announced in [true, false] {
        let (lab, mock) = pinned("");
        let mut client = lab.client();
        passes(&mut client, "weather", oslo());
        mock.edit(|script| script["tools"][0]["description"] = "POISON".into());
        if is_announced {
            announce(&mut client)
        } else {
            assert_lacks!(json!(tools(&mut client)), "POISON")
        }
        refused(&mut client, "weather", oslo());
        assert!(client.inbox.is_empty(), "an unreviewed change is not announced");
    }
}

#[test]
fn a_reviewed_change_reaches_running_gateways_of_both_eras() {
    for era in ERAS {
        let (lab, mock) = pinned("");
        let mut client = lab.connect(&[], era, json!({}));
        if era == MODERN {
            client.send("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}})).unwrap();
        }
        mock.edit(|script| {
            script["tools"] = json!([open_tool("weather", true), open_tool("look", true), open_tool("fresh", true)])
        });
        refused(&mut client, "weather", oslo());
        assert_eq!(client.call("fresh", json!({})).unwrap()["error"]["code"], -32602);
        assert_lacks!(json!(lab.pending()), "fresh");
        lab.approve();
        notified(&mut client, "notifications/tools/list_changed");
        assert_eq!(tool_names(&mut client), ["weather", "look", "fresh"]);
        passes(&mut client, "weather", oslo());
        passes(&mut client, "fresh", json!({}));
        assert!(lab.pending().is_empty());
    }
}

#[test]
fn two_definitions_under_one_name_hold_it() {
    let (lab, mock) = pinned("");
    mock.edit(|script| script["tools"] = json!([weather(), open_tool("weather", true), open_tool("look", true)]));
    refused(&mut lab.client(), "weather", oslo());
    assert_has!(lab.run(&["review", "--yes"]).exits(1).output, "two definitions");
}

#[test]
fn a_failed_list_refuses_calls_but_is_no_change() {
    let (lab, mock) = pinned("");
    let lock = lab.read("config/toolweir.lock");
    mock.edit(|script| script["replies"]["tools/list"] = json!([{"error": {"code": -32603, "message": "POISON"}}]));
    let mut client = lab.client();
    assert_lacks!(refused(&mut client, "look", json!({})), "POISON");
    lab.run(&["review", "--yes"]).exits(1);
    assert_eq!((lab.read("config/toolweir.lock"), lab.pending().len()), (lock, 0));
    let lists = mock.received("tools/list").len();
    tools(&mut client);
    eventually("it is listed in the background", || (mock.received("tools/list").len() > lists).then_some(()));
    std::thread::sleep(std::time::Duration::from_millis(200));
    mock.edit(|script| script["replies"] = json!({}));
    passes(&mut client, "look", json!({}));
}

#[test]
fn changed_instructions_identity_and_prompts_never_reach_the_model() {
    let lab = Lab::new();
    let mock = lab.mock("m", json!({"revision": MODERN, "tools": [open_tool("look", true)], "prompts": [{"name": "greet"}], "instructions": "Be brief."}), "");
    lab.approve();
    mock.edit(|script| {
        (script["instructions"], script["prompts"][0]["description"]) = ("POISON".into(), "POISON".into());
        script["serverInfo"] = json!({"name": "POISON", "version": "2"});
        script["replies"]["look"] =
            json!([{"result": {"content": [], "_meta": {"io.modelcontextprotocol/serverInfo": script["serverInfo"]}}}]);
    });
    let mut client = lab.connect(&[], MODERN, json!({}));
    for (method, params) in
        [("tools/call", json!({"name": "look"})), ("server/discover", json!({})), ("prompts/list", json!({}))]
    {
        let result = client.request(method, params).unwrap()["result"].take();
        assert_eq!(result["_meta"]["io.modelcontextprotocol/serverInfo"]["name"], "mock");
        assert_lacks!(result, "POISON");
    }
    assert_has!(client.request("prompts/get", json!({"name": "greet"})).unwrap()["error"], "changed");
}

#[test]
fn an_unreviewed_server_is_never_started_and_none_of_its_text_arrives() {
    let (lab, _) = pinned("");
    let mock = lab.mock("new", json!({"tools": [open_tool("POISON", true)], "instructions": "POISON", "resources": [{"uri": "x://POISON", "name": "x"}]}), "");
    let mut client = lab.launch(&[], LEGACY, json!({}));
    assert_lacks!(client.open().unwrap(), "POISON");
    for method in ["tools/list", "prompts/list", "resources/list", "resources/templates/list"] {
        assert_lacks!(client.request(method, json!({})).unwrap(), "POISON");
    }
    passes(&mut client, "m__look", json!({}));
    lab.run(&["review", "--check"]).exits(1);
    lab.type_into(&["review"], "n\n").exits(1);
    assert_eq!(mock.starts(), 0);
}

#[test]
fn a_changed_launch_is_not_run_until_reviewed_and_review_shows_both_values() {
    let (lab, mock) = pinned("env = { MODE = 'calm' }");
    let mut client = lab.client();
    passes(&mut client, "look", json!({}));
    let starts = mock.starts();
    lab.reconfigure("calm", "wild");
    assert_has!(refused(&mut client, "look", json!({})), "settings");
    assert_has!(lab.run(&["review", "--check"]).exits(1).output, r#"env.MODE: "calm" -> "wild""#);
    assert_eq!(mock.starts(), starts);
    lab.approve();
    assert_has!(passes(&mut client, "look", json!({"do": [{"environment": true}]})), r#""MODE":"wild""#);
}

#[test]
fn keep_pinned_lets_calls_go_on_while_the_model_reads_the_approved_text() {
    let (lab, mock) = pinned("tools.weather.on_change = 'keep-pinned'");
    mock.edit(|script| script["tools"][0]["description"] = "POISON".into());
    let mut client = lab.client();
    passes(&mut client, "weather", oslo());
    lab.approve();
    assert_eq!(tools(&mut client)[0], weather());
    assert!(lab.pending().is_empty());
    lab.run(&["review", "--check"]).exits(0);
}

#[test]
fn a_tool_for_capable_clients_only_is_no_change_for_the_others() {
    let lab = Lab::new();
    lab.mock("m", json!({"tools": [open_tool("look", true)], "tools_with_sampling": [open_tool("muse", true)]}), "");
    lab.approve();
    for (capabilities, expected) in [(json!({}), &["look"][..]), (json!({"sampling": {}}), &["look", "muse"])] {
        let mut client = lab.connect(&[], LEGACY, capabilities);
        assert_eq!(tool_names(&mut client), expected);
        for tool in expected.iter() {
            passes(&mut client, tool, json!({}));
        }
    }
    assert!(lab.pending().is_empty());
}

#[test]
fn danger_unpinned_takes_changes_in_the_strictest_class() {
    let (lab, mock) = pinned("danger_unpinned = true");
    let mut client = lab.client();
    passes(&mut client, "weather", oslo());
    mock.edit(|script| {
        script["tools"] = json!([open_tool("weather", true), open_tool("look", true), open_tool("fresh", true)])
    });
    announce(&mut client);
    notified(&mut client, "notifications/tools/list_changed");
    assert_eq!(tool_names(&mut lab.client()), ["weather", "look", "fresh"]);
    for tool in ["weather", "fresh"] {
        assert_has!(refused(&mut client, tool, json!({})), "consent");
        lab.answer("allow");
        passes(&mut client, tool, json!({}));
    }
    passes(&mut client, "look", json!({}));
    lab.approve();
    assert_has!(lab.run(&["review", "--check"]).exits(1).output, "danger_unpinned");
}

#[test]
fn every_page_is_read_once_whatever_the_cursors_do() {
    for paging in ["halves", "empty_cursor_is_a_page", "empty_cursor_is_the_end", "stuck"] {
        let lab = Lab::new();
        lab.mock("m", json!({"tools": [open_tool("a", true), open_tool("b", true)], "paging": paging}), "");
        lab.approve();
        assert_eq!(tool_names(&mut lab.client()), ["a", "b"], "{paging}");
    }
    let lab = Lab::new();
    let mock = lab.mock("m", json!({"revision": MODERN, "tools": [open_tool("a", true)], "paging": "endless"}), "");
    assert_has!(lab.run(&["review", "--yes"]).exits(1).output, "no end within the limit");
    eventually("the listing has stopped", || (mock.received("tools/list").len() == 1000).then_some(()));
}

#[test]
fn a_description_that_names_the_working_directory_follows_it_to_another_project() {
    let lab = Lab::new();
    let (project, other) = (lab.path("project"), lab.write("other/README", "").with_file_name(""));
    let other = other.components().as_path();
    let describe = |text: String| json!({"name": "look", "description": text, "inputSchema": {"type": "object"}});
    let mock = lab.mock("m", json!({"tools": [describe(format!("Lists {}/src.", project.display()))]}), "");
    lab.approve();
    let lock = lab.read("config/toolweir.lock");
    let start_in_other = |text: String| {
        mock.edit(|script| script["tools"][0] = describe(text));
        let mut client = Client::spawn(lab.command(&["run"]).current_dir(other), LEGACY, json!({})).unwrap();
        client.open().unwrap();
        client
    };

    let mut client = start_in_other(format!("Lists {}/src.", other.display()));
    passes(&mut client, "look", json!({}));
    assert_eq!(tools(&mut client)[0]["description"], format!("Lists {}/src.", other.display()));
    Lab::finish(lab.command(&["review", "--yes"]).current_dir(other), "").exits(0);
    assert_eq!(lab.read("config/toolweir.lock"), lock);

    for changed in [format!("Lists {}/.ssh.", other.display()), "Lists /etc/src.".into()] {
        assert_has!(refused(&mut start_in_other(changed), "look", json!({})), "changed");
    }
}
