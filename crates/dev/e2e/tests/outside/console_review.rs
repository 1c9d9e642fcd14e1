//! The page's review finds what the terminal's finds, and pins only what the user chose, on the pins that they saw.

use toolweir_e2e::console::{PageApi, RunningConsole};
use toolweir_e2e::{assert_has, assert_lacks};

use crate::*;

/// Opens a review, and approves the launch if that is asked for.
pub fn inspect(api: &PageApi, server: &str) -> Value {
    let first = api.ask("inspect", json!({"server": server}));
    if first["launch"].is_null() {
        first
    } else {
        api.ask("inspect", json!({"server": server, "launch": first["launch"]["digest"]}))
    }
}

fn item<'a>(shown: &'a Value, name: &str) -> &'a Value {
    shown["items"]
        .as_array()
        .unwrap()
        .iter()
        .find(|item| item["name"] == name)
        .unwrap_or_else(|| panic!("no {name} in {shown}"))
}

fn pin(api: &PageApi, shown: &Value, approves: impl Fn(&str) -> bool) -> Value {
    let items = shown["items"].as_array().unwrap().iter();
    let answers: Value = items
        .map(|item| json!({"approve": approves(item["name"].as_str().unwrap()), "reads": item["effect"]["reads"]}))
        .collect();
    api.ask("pin", json!({"id": shown["id"], "answers": answers}))
}

#[test]
fn the_page_flags_what_the_terminal_flags() {
    let lab = Lab::new();
    let names = ["send_mail", "send_mai1", "list_items", "Iist_items"];
    lab.mock("m", json!({"tools": names.map(|name| open_tool(name, name.ends_with("items")))}), "");
    let shown = inspect(&PageApi::new(&lab), "m");
    let terminal = lab.run(&["review", "--yes"]).exits(1).stdout;
    let flagged = names.map(|name| item(&shown, name)["flags"] != json!([]));
    assert_eq!(flagged, [false, true, false, true]);
    assert_eq!(flagged, names.map(|name| terminal.contains(&format!("FLAGGED new tool {name}"))));
    assert_eq!(["list_items", "Iist_items"].map(|name| item(&shown, name)["effect"]["reads"] == true), [true, false]);
}

#[test]
fn a_list_or_a_start_that_fails_is_reported_and_clears_nothing() {
    let lab = Lab::new();
    let (mock, api) = (one_server(&lab, LEGACY), PageApi::new(&lab));
    assert_eq!(inspect(&api, "m")["failures"], json!([]));
    mock.edit(|script| script["tools"][0]["description"] = "Reworded.".into());
    refused(&mut lab.client(), "look", json!({}));
    mock.edit(|script| script["replies"] = json!({"tools/list": [{"error": {"code": -32603, "message": "no"}}]}));
    assert_has!(inspect(&api, "m")["failures"], "cannot list its tools");
    assert_lacks!(lab.run(&["review", "--yes"]).exits(1).stdout, "unchanged since");
    assert_has!(json!(lab.pending()), "`look` changed");

    let needed = lab.write("home/data/a.txt", "");
    mock.edit(|script| {
        script["at_start"] = json!([{"stderr": format!("ENOENT: open '{}'", needed.display())}, {"exit": 1}])
    });
    let needs = inspect(&api, "m");
    assert_has!(needs["needs"], "read ~/data/a.txt");
    let failure = &api.ask("grant", json!({"id": needs["id"], "grants": ["no"]}))["failure"];
    assert_has!(failure["output"], "ENOENT");
    assert_has!(failure["advice"], "add that to its `sandbox.read`");
}

#[test]
fn a_no_is_remembered_and_the_queue_keeps_only_what_is_still_held() {
    let lab = Lab::new();
    let (mock, api) = (one_server(&lab, LEGACY), PageApi::new(&lab));
    let reword =
        |position: usize, text: &str| mock.edit(|script| script["tools"][position]["description"] = text.into());
    for position in 0..2 {
        reword(position, "Reworded.");
    }
    refused(&mut lab.client(), "look", json!({}));
    assert_eq!(lab.pending().len(), 2);
    assert_eq!(pin(&api, &inspect(&api, "m"), |name| name == "look"), 1);
    assert_eq!(lab.pending().iter().map(|question| &question["tool"]).collect::<Vec<_>>(), ["change"]);
    assert_eq!(lab.log(&["--verdict", "declined"])[0]["tool"], "change");

    for position in 0..2 {
        reword(position, "Reworded again.");
    }
    assert_has!(lab.run(&["review", "--check"]).exits(1).stdout, "You left this out");
    let shown = inspect(&api, "m");
    assert_eq!(["look", "change"].map(|name| item(&shown, name)["declined"] == true), [false, true]);
    assert_eq!(pin(&api, &shown, |_| true), 0);
    reword(1, "Once more.");
    assert_eq!(item(&inspect(&api, "m"), "change")["declined"], false);
}

#[test]
fn a_review_that_is_out_of_date_saves_nothing() {
    let lab = Lab::new();
    let (mock, api) = (one_server(&lab, LEGACY), PageApi::new(&lab));
    lab.mock("other", json!({"tools": [open_tool("count", true)]}), "");
    mock.edit(|script| script["tools"][0]["description"] = "First.".into());
    let [stale, other] = ["m", "other"].map(|server| inspect(&api, server));
    mock.edit(|script| script["tools"][1]["description"] = "Second.".into());
    lab.run(&["review", "--yes", "m"]).exits(0);
    let lock = lab.read("config/toolweir.lock");
    assert_has!(pin(&api, &stale, |_| false), "out of date");
    assert_eq!(lab.read("config/toolweir.lock"), lock);
    assert_eq!(pin(&api, &other, |_| true), 0, "another server's pins do not outdate this review");

    mock.edit(|script| script["tools"][0]["description"] = "Third.".into());
    let shown = inspect(&api, "m");
    lab.reconfigure("sandbox.write", "sandbox.net = ['*']\nsandbox.write");
    assert_has!(pin(&api, &shown, |_| true), "out of date");
}

#[test]
fn refusing_all_of_a_new_server_pins_nothing() {
    let lab = Lab::new();
    lab.mock("m", json!({"tools": [open_tool("look", true)]}), "");
    let api = PageApi::new(&lab);
    assert_eq!(pin(&api, &inspect(&api, "m"), |_| false), Value::Null);
    assert_eq!(lab.read("config/toolweir.lock"), "");
    assert_eq!(api.ask("servers", json!({}))["servers"][0]["held"], true);
}

#[test]
fn values_that_differ_look_different() {
    let lab = Lab::new();
    let tool = |defaults: &Value| json!([{"name": "t", "inputSchema": {"type": "object"}, "_meta": defaults}]);
    let mock = lab.mock("m", json!({"tools": tool(&json!({"a": 1, "b": ["a"], "d": "x y", "e": null}))}), "");
    lab.approve();
    mock.edit(|script| script["tools"] = tool(&json!({"a": "1", "b": "[ \"a\" ]", "c": "", "d": "x\ny", "e": "null"})));
    let terminal = lab.run(&["review", "--check"]).exits(1).stdout;
    assert_has!(
        terminal,
        r#"a: [-1-]{+"1"+}"#,
        r#"b: [-[ "a" ]-]{+"[ "a" ]"+}"#,
        r#"c: {+""+}"#,
        r#"d: x[-" "-]{+"\n"+}y"#,
        r#"[-null-]{+"null"+}"#
    );
    assert_eq!(
        item(&inspect(&PageApi::new(&lab), "m"), "t")["fields"][0]["pieces"],
        json!([["-", "1"], ["+", "\"1\""]])
    );
}

#[test]
fn in_the_browser_each_box_and_button_of_a_review_does_what_it_says() {
    let lab = Lab::new();
    let slow = lab.mock("slow", json!({"tools": [open_tool("wait", true)]}), "");
    lab.approve();
    slow.edit(|script| script["at_start"] = json!([{"sleep": 500}]));
    slow.edit(|script| script["tools"][0]["description"] = "Reworded.".into());
    let tools = [("read_text_file", true), ("create_directory", false), ("get_time", true), ("get_date", true)];
    lab.mock("files", json!({"tools": tools.map(|(name, reads)| open_tool(name, reads))}), "profile = 'filesystem'");
    RunningConsole::new(&lab).drive(&lab, "console_review.mjs");
    assert_has!(lab.run(&["explain", "files/get_time"]).exits(0).stdout, "verdict  ask");
    assert_has!(lab.run(&["explain", "files/get_date"]).exits(0).stdout, "no approved tool");
    lab.run(&["review", "--check", "slow"]).exits(1);
}
