//! Tests that drive the `toolweir` binary from outside, arranged by behaviour.

mod access_hosts;
mod access_paths;
mod addresses;
mod arguments;
mod audit;
mod backlog;
mod bad_input;
mod bridging;
mod built_in_tools;
mod captures;
mod classes;
mod confined;
mod consent;
mod console;
mod console_offers;
mod console_parity;
mod console_queue;
mod console_review;
mod console_servers;
mod contexts;
mod data_files;
mod detection;
mod diagnostics;
mod differential;
mod egress;
mod embeds;
mod faults;
mod flow_properties;
mod flows;
mod git_settings;
mod grants;
mod handover;
mod homes;
mod hooks;
mod hostile;
mod http;
mod init;
mod init_entries;
mod init_summary;
mod init_undo;
mod issuers;
mod launchers;
mod launches;
mod lifecycle;
#[cfg(target_os = "linux")]
mod limits;
mod local_services;
mod login;
mod order;
mod package_store;
mod packages;
mod parsers;
mod pins;
mod principals;
mod profiles;
mod proposals;
mod protected;
mod real;
mod remote;
mod resolution;
mod review;
#[cfg(target_os = "linux")]
mod runtimes;
#[cfg(target_os = "linux")]
mod sandbox;
mod secret_files;
mod secret_forms;
mod secret_moves;
mod secrets;
mod settings;
mod sloppy;
mod slow_secrets;
mod sql;
mod stored;
mod suspension;
mod tokens;
#[cfg(target_os = "linux")]
mod toolchains;
mod tutorial;
mod waiting;
mod working_day;
mod world;
mod wrappers;

use serde_json::{Value, json};
use toolweir_e2e::{Lab, Mock, open_tool};
use toolweir_scripted::{Client, MODERN, text_of};

const LEGACY: &str = "2025-11-25";
const ERAS: [&str; 2] = [LEGACY, MODERN];

/// An approved server `m` with the read `look` and the write `change`.
fn one_server(lab: &Lab, revision: &str) -> Mock {
    let mock = lab.mock(
        "m",
        json!({"revision": revision, "tools": [open_tool("look", true), open_tool("change", false)]}),
        "",
    );
    lab.approve();
    mock
}

/// The text of a call's answer.
fn said(client: &mut Client, tool: &str, arguments: Value) -> String {
    text_of(&client.call(tool, arguments).unwrap())
}

#[track_caller]
fn passes(client: &mut Client, tool: &str, arguments: Value) -> String {
    let response = client.call(tool, arguments).unwrap();
    assert!(
        response["result"].is_object() && response["result"]["isError"] != true,
        "{tool} should pass: {:.2000}",
        response.to_string()
    );
    text_of(&response)
}

#[track_caller]
fn refused(client: &mut Client, tool: &str, arguments: Value) -> String {
    let response = client.call(tool, arguments).unwrap();
    assert!(
        response["result"]["isError"] == true && text_of(&response).starts_with("Toolweir: "),
        "{tool} should be refused: {:.2000}",
        response.to_string()
    );
    text_of(&response)
}

fn tools(client: &mut Client) -> Vec<Value> {
    client.request("tools/list", json!({})).unwrap()["result"]["tools"].as_array().unwrap().clone()
}

fn tool_names(client: &mut Client) -> Vec<String> {
    tools(client).iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
}

fn notified(client: &mut Client, method: &str) -> Value {
    client.take(|message| message["method"] == method).unwrap_or_else(|error| panic!("no {method}: {error}"))
}

fn questions(client: &Client) -> Vec<&Value> {
    client
        .inbox
        .iter()
        .filter(|message| message["method"] == "elicitation/create")
        .map(|message| &message["params"])
        .collect()
}

fn says_yes() -> Value {
    json!({"action": "accept", "content": {"allow": true}})
}
