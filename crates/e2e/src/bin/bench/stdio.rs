//! Direct, a byte relay and Toolweir, on stdio.

use std::io;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use toolweir_e2e::{Lab, binary, processes, repository};
use toolweir_scripted::{Client, text_of};

use crate::report::{Table, median};
use crate::{Common, fixture};

const PHASE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    common: Common,
    /// Another gateway, as a shell command in which "$@" is the server's command
    #[arg(long, value_name = "NAME=COMMAND")]
    peer: Vec<String>,
}

pub fn run(options: &Options) -> io::Result<()> {
    let lab = Lab::new();
    let (program, samples) = (json!(binary("bench")), json!(["docs", "crates"].map(|name| repository().join(name))));
    lab.configure(&format!("[servers.bench]\ncommand = {program}\nargs = ['serve']\nsandbox.read = {samples}"));
    fixture::many_servers(options.common.data.as_deref())
        .into_iter()
        .for_each(|(name, script)| drop(lab.mock(&name, script, "")));
    lab.approve();
    let shell = |script: &str| {
        let mut command = lab.program("sh");
        command.args(["-c", script, "sh"]).arg(binary("bench")).arg("serve");
        command
    };
    let mut direct = lab.program(binary("bench"));
    direct.arg("serve");
    let mut contenders =
        vec![("direct", direct), ("relay", shell(r#"cat | "$@" | cat"#)), ("toolweir", lab.command(&["run"]))];
    contenders.extend(
        options.peer.iter().filter_map(|peer| peer.split_once('=')).map(|(name, script)| (name, shell(script))),
    );

    let mut table = Table::new("relay");
    for _ in 0..options.common.rounds {
        for (name, command) in &mut contenders {
            measure(name, command, &mut table)?;
        }
    }
    table.print();
    Ok(())
}

fn measure(name: &str, command: &mut Command, table: &mut Table) -> io::Result<()> {
    let mut launches = (0..5).map(|_| launch(command).map(|(_, _, took)| took)).collect::<io::Result<Vec<_>>>()?;
    table.add("launch to first list, ms", name, median(&mut launches) * 1e3);
    let (mut client, listed, _) = launch(command)?;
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

    let sentence = |serial| format!("Please go through the notes from meeting {serial} and list what was agreed.");
    table.add(
        "small call, µs",
        name,
        phase(&mut client, echo, |serial| (json!({"text": sentence(serial)}), sentence(serial)))?,
    );
    let pid = client.child.id();
    let megabytes = |field| processes::field(pid, "status", field).unwrap_or(0) as f64 * 1024.0 / 1e6;
    if name == "toolweir" {
        table.add("resident after small calls, MB", name, megabytes("VmRSS"));
    }
    for (label, bytes) in [("64 KiB result, µs", 64 << 10), ("1 MiB result, µs", 1 << 20)] {
        let expected = fixture::blob(bytes);
        table.add(label, name, phase(&mut client, read_blob, |_| (json!({"bytes": bytes}), expected.clone()))?);
    }
    if name == "toolweir" {
        table.add("peak resident after 1 MiB results, MB", name, megabytes("VmHWM"));
    }
    Ok(())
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
    while times.len() < 10 || start.is_none_or(|start| start.elapsed() < PHASE) {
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
