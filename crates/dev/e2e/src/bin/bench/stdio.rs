//! Times calls on stdio: direct, through a byte relay, through Toolweir and through other gateways.

use std::fs::File;
use std::io;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use toolweir_e2e::{Lab, binary, processes};
use toolweir_scripted::{Client, text_of};

use crate::report::{Table, median};
use crate::{Common, fixture};

/// A running gateway or baseline, with the names under which it offers the fixture's tools.
pub struct Contender {
    pub client: Client,
    tools: Vec<String>,
    calls: usize,
    /// The buffer for answers. It is reused, so that growing it is not part of any timing.
    line: Vec<u8>,
}

pub fn run(options: &Common) -> io::Result<()> {
    let lab = Lab::new();
    lab.configure(&fixture::table("bench", ""));
    for (name, script) in fixture::many_servers(options.data.as_deref()) {
        lab.mock(&name, script, "");
    }
    read_afresh(&binary("toolweir"))?;
    lab.approve();
    let (mut direct, relay) = (lab.program(binary("bench")), fixture::behind(&lab, r#"cat | "$@" | cat"#));
    direct.arg("serve");
    let mut contenders = vec![("direct", direct), ("relay", relay), ("toolweir", lab.command(&["run"]))];
    contenders.extend(options.peer.iter().map(|(name, script)| (name.as_str(), fixture::behind(&lab, script))));

    let mut table = Table::new("relay");
    for _ in 0..options.rounds {
        let launched =
            contenders.iter_mut().map(|(name, command)| Ok((*name, timed_launch(name, command, &mut table)?)));
        let mut running = launched.collect::<io::Result<Vec<_>>>()?;
        table.add("resident after the first list, MB", "toolweir", running[2].1.megabytes("VmRSS"));
        table.time_in_turns("small call, µs", &mut running, |contender| contender.echo("bench"))?;
        table.add("resident after small calls, MB", "toolweir", running[2].1.megabytes("VmRSS"));
        table.add("of that, not pages of a file, MB", "toolweir", running[2].1.megabytes("RssAnon"));
        for (label, bytes, in_lines) in [
            ("64 KiB result, µs", 64 << 10, false),
            ("1 MiB result, µs", 1 << 20, false),
            ("1 MiB in short strings, µs", 1 << 20, true),
        ] {
            let (arguments, text) = (json!({"bytes": bytes, "in_lines": in_lines}), fixture::blob(bytes));
            table.time_in_turns(label, &mut running, |contender| {
                contender.call("bench", "read_blob", &arguments, &text)
            })?;
        }
        table.add("memory for a 16 MiB result, times its size", "toolweir", growth(&mut contenders[2].1)?);
    }
    table.print();
    Ok(())
}

/// Has the kernel cache the program as it would after a restart. A file that the linker has just written is mapped
/// in larger pieces, which would inflate the memory figure.
fn read_afresh(program: &Path) -> io::Result<()> {
    let file = File::open(program)?;
    file.sync_all()?;
    #[cfg(target_os = "linux")]
    rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed)?;
    Ok(())
}

fn growth(command: &mut Command) -> io::Result<f64> {
    let (mut fresh, _) = Contender::launch(command)?;
    let [before, after] = [64 << 10, 16 << 20].map(|bytes| {
        fresh
            .call("bench", "read_blob", &json!({"bytes": bytes}), &fixture::blob(bytes))
            .map(|_| fresh.megabytes("VmHWM"))
    });
    Ok((after? - before?) * 1e6 / f64::from(16 << 20))
}

/// Times the contender's launch up to five times, or for a second, and leaves it running.
pub fn timed_launch(name: &str, command: &mut Command, table: &mut Table) -> io::Result<Contender> {
    let (start, mut times) = (Instant::now(), Vec::new());
    loop {
        let (contender, took) = Contender::launch(command)?;
        times.push(took.as_secs_f64() * 1e3);
        if times.len() == 5 || start.elapsed() > Duration::from_secs(1) {
            table.add("launch to first list, ms", name, median(&mut times));
            return Ok(contender);
        }
    }
}

impl Contender {
    pub fn launch(command: &mut Command) -> io::Result<(Self, Duration)> {
        let start = Instant::now();
        let mut client = Client::spawn(command, "2025-11-25", json!({}))?;
        client.open()?;
        let before_list = start.elapsed();
        let mut line = Vec::new();
        let (listed, took) = round_trip(&mut client, &mut line, "tools/list", json!({}))?;
        let tools = listed["result"]["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|tool| Some(tool["name"].as_str()?.into()));
        Ok((Self { client, tools: tools.collect(), calls: 0, line }, before_list + took))
    }

    /// Times one small call. Its text is new each time, since a repeated one would count as a quotation and ask.
    pub fn echo(&mut self, server: &str) -> io::Result<Duration> {
        let sentence = fixture::sentence(format!("{server}.{}", self.calls));
        self.call(server, "echo", &json!({"text": sentence}), &sentence)
    }

    /// Times one call, and checks that the answer holds all of `expected`. A refusal would otherwise look fast.
    fn call(&mut self, server: &str, tool: &str, arguments: &Value, expected: &str) -> io::Result<Duration> {
        let name = Some(format!("{server}__{tool}")).filter(|name| self.tools.contains(name)).unwrap_or(tool.into());
        let (answer, took) =
            round_trip(&mut self.client, &mut self.line, "tools/call", json!({"name": name, "arguments": arguments}))?;
        self.calls += 1;
        let text = text_of(&answer);
        // mcp-context-protector joins a result's blocks, and puts them into an object of its own.
        let is_wrapped = |outer: Value| {
            outer["response"].as_str().is_some_and(|inner| inner.split_whitespace().eq(expected.split_whitespace()))
        };
        if text == expected || serde_json::from_str(&text).is_ok_and(is_wrapped) {
            Ok(took)
        } else {
            Err(io::Error::other(format!("a wrong answer: {:.300}", answer.to_string())))
        }
    }

    fn megabytes(&self, field: &str) -> f64 {
        processes::field(self.client.child.id(), "status", field)
            .map_or(f64::NAN, |kilobytes| kilobytes as f64 * 1024.0 / 1e6)
    }
}

/// Times a request from the first byte sent to the last byte received, without the client's own parsing.
fn round_trip(client: &mut Client, line: &mut Vec<u8>, method: &str, params: Value) -> io::Result<(Value, Duration)> {
    let (id, request) = client.encode(method, params);
    let start = Instant::now();
    client.write_line(request.as_bytes())?;
    loop {
        client.read_line(line, start + client.patience)?;
        let took = start.elapsed();
        let answer: Value = serde_json::from_slice(line)?;
        if answer["id"] == id {
            return Ok((answer, took));
        }
    }
}
