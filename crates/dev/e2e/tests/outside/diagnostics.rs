//! What the gateway writes to stderr, and how `TOOLWEIR_LOG` chooses among it.

use toolweir_e2e::{assert_has, assert_lacks};

use crate::egress::token;
use crate::*;

/// The gateway's stderr after one server has written a line and another has failed to start.
fn stderr_at(level: &str) -> String {
    let mut lab = Lab::new();
    let script = json!({"tools": [open_tool("look", true)]});
    let (talking, dying) = (lab.mock("talking", script.clone(), ""), lab.mock("dying", script, ""));
    lab.approve();
    talking.edit(|script| script["at_start"] = json!([{"stderr": format!("ready\u{1b}[2J with {}\n", token())}]));
    dying.edit(|script| script["at_start"] = json!([{"exit": 1}]));
    lab.env.push(("TOOLWEIR_LOG".into(), level.into()));
    let mut client = lab.client();
    passes(&mut client, "talking__look", json!({}));
    refused(&mut client, "dying__look", json!({}));
    client.hang_up();
    client.child.wait().unwrap();
    lab.read("stderr")
}

#[test]
fn by_default_a_servers_lines_are_shown_masked_and_escaped() {
    let shown = stderr_at("");
    assert_has!(shown, "toolweir: [talking] ready<U+001B>[2J with ", "dying");
    assert_lacks!(shown, token());
}

#[test]
fn a_level_leaves_out_what_is_below_it() {
    let shown = stderr_at("error");
    assert_has!(shown, "dying");
    assert_lacks!(shown, "[talking]");
    assert_eq!(stderr_at("off"), "");
}

#[test]
fn an_unknown_level_is_reported_and_hides_nothing() {
    assert_has!(stderr_at("loud"), "TOOLWEIR_LOG is not one of", "[talking]");
}

#[test]
fn a_servers_own_secret_is_masked_although_it_has_no_shape() {
    let lab = Lab::new();
    lab.write("home/key", "plum-orchard-lantern\n");
    let mock = lab.mock("m", json!({"tools": [open_tool("look", true)]}), "secrets.PHRASE.from = 'file:~/key'");
    lab.approve();
    // It lies across the end of the first 4,096 bytes, where one read ends.
    let last_words = format!("{:4085} plum-orchard-lantern at quince-meadow-candle", "cannot use");
    mock.edit(|script| script["at_start"] = json!([{"stderr": last_words}, {"exit": 1}]));
    let mut client = lab.client();
    refused(&mut client, "look", json!({}));
    client.hang_up();
    client.child.wait().unwrap();
    assert_has!(lab.read("stderr"), "quince-meadow-candle");
    assert_lacks!(lab.read("stderr"), "plum-orch", "lantern");
}
