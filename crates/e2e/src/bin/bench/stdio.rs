//! Direct, a byte relay, Toolweir and its peers, on stdio.

use std::io;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use toolweir_e2e::{Lab, binary, processes};
use toolweir_scripted::{Client, text_of};

use crate::report::{Table, median};
use crate::{Common, fixture};

const PHASE: Duration = Duration::from_millis(500);

pub fn run(options: &Common) -> io::Result<()> {
    let lab = Lab::new();
    lab.configure(&fixture::table("bench", ""));
    fixture::many_servers(options.data.as_deref())
        .into_iter()
        .for_each(|(name, script)| drop(lab.mock(&name, script, "")));
    lab.approve();
    let (mut direct, relay) = (lab.program(binary("bench")), fixture::behind(&lab, r#"cat | "$@" | cat"#));
    direct.arg("serve");
    let mut contenders = vec![("direct", direct), ("relay", relay), ("toolweir", lab.command(&["run"]))];
    contenders.extend(options.peer.iter().map(|(name, script)| (name.as_str(), fixture::behind(&lab, script))));

    let mut table = Table::new("relay");
    for _ in 0..options.rounds {
        for (name, command) in &mut contenders {
            measure(name, command, &mut table)?;
        }
    }
    table.print();
    Ok(())
}

fn measure(name: &str, command: &mut Command, table: &mut Table) -> io::Result<()> {
    let (mut client, listed) = timed_launch(name, command, table)?;
    let tool = |end: &str| {
        listed["result"]["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|tool| tool["name"].as_str())
            .find(|name| name.contains("bench") == (name.contains("__")) && name.ends_with(end))
    };
    let (echo, read_blob) = tool("echo")
        .zip(tool("read_blob"))
        .ok_or_else(|| io::Error::other(format!("{name} does not list the tools")))?;

    let megabytes = |client: &Client, field| {
        processes::field(client.child.id(), "status", field).unwrap_or(0) as f64 * 1024.0 / 1e6
    };
    let mut memory = vec![("resident after the first list, MB", megabytes(&client, "VmRSS"))];
    table.add("small call, µs", name, small_calls(&mut client, echo)?);
    memory.push(("resident after small calls, MB", megabytes(&client, "VmRSS")));
    memory.push(("of that, not pages of a file, MB", megabytes(&client, "RssAnon")));
    for (label, bytes, in_lines) in [
        ("64 KiB result, µs", 64 << 10, false),
        ("1 MiB result, µs", 1 << 20, false),
        ("1 MiB in short strings, µs", 1 << 20, true),
    ] {
        let call = (json!({"bytes": bytes, "in_lines": in_lines}), fixture::blob(bytes));
        table.add(label, name, phase(&mut client, read_blob, |_| call.clone())?);
    }
    if name == "toolweir" {
        let (mut client, ..) = launch(command)?;
        client.call(read_blob, json!({"bytes": 64 << 10}))?;
        let before = megabytes(&client, "VmHWM");
        let size = text_of(&client.call(read_blob, json!({"bytes": 16 << 20}))?).len() as f64 / 1e6;
        memory.push(("memory for a 16 MiB result, times its size", (megabytes(&client, "VmHWM") - before) / size));
        memory.into_iter().for_each(|(label, figure)| table.add(label, name, figure));
    }
    Ok(())
}

/// Launches it up to five times, as a second allows.
pub fn timed_launch(name: &str, command: &mut Command, table: &mut Table) -> io::Result<(Client, Value)> {
    let (start, mut times) = (Instant::now(), Vec::new());
    loop {
        let (client, listed, took) = launch(command)?;
        times.push(took * 1e3);
        if times.len() == 5 || start.elapsed() > Duration::from_secs(1) {
            table.add("launch to first list, ms", name, median(&mut times));
            return Ok((client, listed));
        }
    }
}

pub fn small_calls(client: &mut Client, tool: &str) -> io::Result<f64> {
    // No two tools get the same words, which would be one server's private text on its way to another.
    let sentence = |serial| fixture::sentence(format!("{tool}.{serial}"));
    phase(client, tool, |serial| (json!({"text": sentence(serial)}), sentence(serial)))
}

fn launch(command: &mut Command) -> io::Result<(Client, Value, f64)> {
    let start = Instant::now();
    let mut client = Client::spawn(command, "2025-11-25", json!({}))?;
    client.open()?;
    let before_list = start.elapsed();
    let (listed, took) = round_trip(&mut client, "tools/list", json!({}))?;
    Ok((client, listed, (before_list + took).as_secs_f64()))
}

/// The median round trip in microseconds. A refusal is fast, so every answer must hold the whole expected text.
fn phase(client: &mut Client, tool: &str, call: impl Fn(usize) -> (Value, String)) -> io::Result<f64> {
    let (mut times, mut start) = (Vec::new(), None::<Instant>);
    while times.len() < 5 || start.is_none_or(|start| start.elapsed() < PHASE) {
        let (arguments, expected) = call(times.len());
        let (answer, took) = round_trip(client, "tools/call", json!({"name": tool, "arguments": arguments}))?;
        if text_of(&answer) != expected {
            return Err(io::Error::other(format!("a wrong answer: {:.300}", answer.to_string())));
        }
        start.get_or_insert_with(Instant::now);
        times.push(took.as_secs_f64() * 1e6);
    }
    let warm_up = times.len() / 5;
    Ok(median(&mut times[warm_up..]))
}

/// From the first byte sent to the last byte received; the client's own parsing is not timed.
fn round_trip(client: &mut Client, method: &str, params: Value) -> io::Result<(Value, Duration)> {
    let ((id, request), mut line) = (client.encode(method, params), Vec::new());
    let start = Instant::now();
    client.write_line(request.as_bytes())?;
    loop {
        client.read_line(&mut line, start + client.patience)?;
        let took = start.elapsed();
        let answer: Value = serde_json::from_slice(&line)?;
        if answer["id"] == id {
            return Ok((answer, took));
        }
    }
}
