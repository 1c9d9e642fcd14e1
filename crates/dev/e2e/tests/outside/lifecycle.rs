//! Servers start, stall, crash and end, and none of it touches the others.

use rustix::process::{Pid, Signal, kill_process};
use toolweir_e2e::{assert_has, assert_lacks, eventually, processes};

use crate::*;

fn looker() -> Value {
    json!({"tools": [open_tool("look", true)]})
}

#[test]
fn calls_run_concurrently_and_a_stalled_server_holds_up_no_other() {
    let lab = Lab::new();
    let slow = lab.mock("slow", looker(), "start_timeout = 2");
    lab.mock("quick", looker(), "");
    lab.approve();
    slow.edit(|script| script["at_start"] = json!([{"sleep": 60_000}]));
    let mut client = lab.client();
    let stalled = client.send("tools/call", json!({"name": "slow__look"})).unwrap();
    client.send("tools/call", json!({"name": "quick__look", "arguments": {"do": [{"silence": true}]}})).unwrap();
    let ids: Vec<_> = (0..40)
        .map(|number| {
            client
                .send(
                    "tools/call",
                    json!({"name": "quick__look", "arguments": {"n": number, "do": [{"sleep": 40 - number}]}}),
                )
                .unwrap()
        })
        .collect();
    for (number, id) in ids.into_iter().enumerate() {
        assert_has!(text_of(&client.response(id).unwrap()), format!("\"n\":{number}}}"));
    }
    assert_has!(client.response(stalled).unwrap(), "start_timeout");
    client.child.kill().unwrap();
}

#[test]
fn a_crash_fails_its_calls_at_once_and_the_next_call_restarts_and_rechecks() {
    for era in ERAS {
        let lab = Lab::new();
        let mock = one_server(&lab, era);
        let mut client = lab.client();
        let waiting =
            client.send("tools/call", json!({"name": "look", "arguments": {"do": [{"silence": true}]}})).unwrap();
        eventually("the first call has arrived", || (mock.calls() == 1).then_some(()));
        assert_has!(refused(&mut client, "look", json!({"do": [{"exit": 3}]})), "stopped before it answered");
        assert_eq!(client.response(waiting).unwrap()["result"]["isError"], true);
        passes(&mut client, "look", json!({}));
        assert_eq!(mock.calls(), 3, "nothing is replayed");
        mock.edit(|script| script["tools"][0]["description"] = "Changed.".into());
        refused(&mut client, "look", json!({"do": [{"exit": 3}]}));
        assert_has!(refused(&mut client, "look", json!({})), "changed");
    }
}

#[test]
fn no_descendant_outlives_the_gateway_however_it_ends() {
    crate::handover::side_by_side([None, Some(Signal::INT), Some(Signal::TERM), Some(Signal::KILL)], |signal| {
        let lab = Lab::new();
        let mock = one_server(&lab, LEGACY);
        mock.edit(|script| script["quirk"] = "lingers".into());
        let mark = mock.folder.to_str().unwrap();
        let mut client = lab.client();
        passes(&mut client, "look", json!({"do": [{"daemon": mark}]}));
        eventually("the server and its daemon run", || (processes::with_argument(mark).len() >= 2).then_some(()));
        match signal {
            Some(signal) => kill_process(Pid::from_child(&client.child), signal).unwrap(),
            None => client.hang_up(),
        }
        client.child.wait().unwrap();
        eventually("they are gone", || processes::with_argument(mark).is_empty().then_some(()));
    });
}

#[test]
fn a_server_that_cannot_take_the_probe_is_opened_with_initialize() {
    for quirk in ["dies_on_probe", "ignores_probe"] {
        let lab = Lab::new();
        lab.mock("m", json!({"tools": [open_tool("look", true)], "quirk": quirk}), "");
        lab.approve();
        passes(&mut lab.client(), "look", json!({}));
    }
}

#[test]
fn a_server_may_be_slow_to_start_or_change_its_era() {
    let lab = Lab::new();
    let mock = lab.mock(
        "m",
        json!({"revision": MODERN, "tools": [open_tool("look", true)], "at_start": [{"sleep": 3300}]}),
        "",
    );
    lab.approve();
    for revision in [LEGACY, MODERN] {
        mock.edit(|script| (script["revision"], script["at_start"]) = (revision.into(), json!([])));
        passes(&mut lab.client(), "look", json!({}));
        lab.approve();
    }
}

#[test]
fn a_broken_server_is_reported_by_name_and_its_words_go_to_the_user_alone() {
    let lab = Lab::new();
    lab.mock("healthy", looker(), "");
    let dying = lab.mock("dying", looker(), "");
    lab.approve();
    dying.edit(|script| script["at_start"] = json!([{"stderr": "AttributeError: POISON\u{1b}[2J"}, {"exit": 1}]));
    lab.configure("[servers.absent]\ncommand = 'no-such-program'");
    let shown = lab.run(&["review", "--yes"]).exits(1).stdout;
    assert_has!(
        shown,
        "absent: The server could not be started: its command `no-such-program`",
        "| AttributeError: POISON<U+001B>[2J",
        "healthy: unchanged",
    );
    let mut client = lab.client();
    let refusal = refused(&mut client, "dying__look", json!({}));
    assert_has!(refusal, "`dying`");
    assert_lacks!(refusal, "POISON");
    passes(&mut client, "healthy__look", json!({}));
}

#[test]
fn a_server_gets_its_own_variables_and_none_of_the_clients() {
    let mut lab = Lab::new();
    lab.env =
        [("MODEL_API_KEY", "ambient"), ("REGION", "north")].map(|(name, value)| (name.into(), value.into())).into();
    lab.mock("m", looker(), "env = { WHERE = '${REGION}/${UNSET:-south}/$${KEPT}', API_TOKEN = 'hunter2' }");
    lab.approve();
    let environment = passes(&mut lab.client(), "look", json!({"do": [{"environment": true}]}));
    assert_has!(environment, r#""WHERE":"north/south/${KEPT}""#);
    assert_lacks!(environment, "ambient", "TOOLWEIR_STATE");
    assert_lacks!(lab.read("config/toolweir.lock"), "north", "hunter2");
    lab.env.clear();
    assert_has!(refused(&mut lab.client(), "look", json!({})), "`REGION` is not set");
}

#[test]
fn requests_piped_in_are_answered_before_the_gateway_leaves() {
    let lab = Lab::new();
    one_server(&lab, LEGACY);
    let request =
        lab.launch(&[], MODERN, json!({})).encode("tools/call", json!({"name": "look", "arguments": {"a": 1}})).1;
    let answer: Value = serde_json::from_str(&lab.type_into(&["run"], &request).exits(0).stdout).unwrap();
    assert_eq!(text_of(&answer), r#"{"a":1}"#);
}
