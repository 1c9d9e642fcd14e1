//! Calls, commands and the page, at the usual size and at ten times that.

use std::io;
use std::time::Instant;

use serde_json::{Value, json};
use toolweir_e2e::Lab;
use toolweir_e2e::console::RunningConsole;
use toolweir_store::audit::LoggedVerdict;
use toolweir_store::audit::{AuditEvent, AuditLog};

use crate::report::Table;
use crate::stdio::Contender;
use crate::{Common, fixture, stdio};

const COMMANDS: [&str; 13] = [
    "--version",
    "hook claude-code",
    "pending",
    "context",
    "explain server0/tool_0 {}",
    "init --dry-run",
    "sync",
    "doctor",
    "review --check",
    "scan --no-start",
    "log --json",
    "log -n 20 --tool absent",
    "log --verify",
];

pub fn run(options: &Common) -> io::Result<()> {
    let mut table = Table::new("usual");
    let labs = [("usual", 1), ("ten times", 10)].map(|(name, times)| (name, times, set_up(times, name, &mut table)));
    let event = json!({"hook_event_name": "PreToolUse", "tool_name": "Read", "tool_input": {"file_path": "/notes.md"}});
    let mut running = labs.each_ref().map(|(name, times, lab)| (*name, with_history(lab, 10_000 * times)));
    for _ in 0..options.rounds.min(3) {
        table.time_in_turns("small call, µs", &mut running, |contender| contender.echo("bench"))?;
        table.time_in_turns("small call that is searched for private text, µs", &mut running, |contender| {
            contender.echo("far")
        })?;
        for (name, _, lab) in &labs {
            stdio::timed_launch(name, &mut lab.command(&["run"]), &mut table)?;
            for command in COMMANDS {
                table.add(&format!("`{command}`, ms"), name, milliseconds(lab, command, &event.to_string()));
            }
        }
    }
    for (name, times, lab) in &labs {
        lab.mock("unreviewed", fixture::made_up_tools(5000..5000 + 100 * times), "");
        let timings: Value = serde_json::from_str(&RunningConsole::new(lab).drive(lab, "console_timing.mjs"))?;
        for (view, took) in timings.as_object().into_iter().flatten() {
            table.add(&format!("the page: {view}, ms"), name, took.as_f64().unwrap_or(f64::NAN));
        }
    }
    table.print();
    Ok(())
}

/// At the usual size: 5 servers with 300 tools, 100 rules, and 100,000 records once `with_history` has added its own.
fn set_up(times: usize, name: &str, table: &mut Table) -> Lab {
    let mut lab = Lab::new();
    lab.env.push(("TOOLWEIR_CONTEXT".into(), "bench".into()));
    lab.configure(&fixture::table("bench", ""));
    lab.configure(&fixture::table("far", "sandbox.net = ['far.example']\naccepts = ['*']\ntools.echo.returns = []"));
    for server in 0..5 * times {
        lab.mock(&format!("server{server}"), fixture::made_up_tools(60 * server..60 * (server + 1)), "");
    }
    for rule in 0..100 * times {
        lab.configure(&format!(
            "[[rules]]\ntool = '*/tool_{rule}'\nwhen = 'args.parameter_0 == \"{rule}\"'\nthen = 'allow'"
        ));
    }
    table.add("first `review --yes`, ms", name, milliseconds(&lab, "review --yes --trust-hints", ""));
    let log = AuditLog::new(&lab.path("state"), 16 << 20);
    for number in 0..90_000 * times {
        let (server, tool) = (format!("server{}", number % 5).into(), format!("tool_{}", number % 300).into());
        let event =
            AuditEvent { server, tool, verdict: LoggedVerdict::Allow, reason: "read".into(), ..AuditEvent::default() };
        log.append(&event).unwrap();
    }
    lab
}

/// A gateway whose context holds this many different private results.
fn with_history(lab: &Lab, calls: usize) -> Contender {
    let (mut contender, _) = Contender::launch(&mut lab.command(&["run"])).unwrap();
    let client = &mut contender.client;
    for batch in 0..calls / 100 {
        let text = |call| format!("Record {batch}.{call} of the private diary, which is long enough to be remembered.");
        let ids: Vec<_> = (0..100)
            .map(|call| {
                client.send("tools/call", json!({"name": "bench__echo", "arguments": {"text": text(call)}})).unwrap()
            })
            .collect();
        for id in ids {
            assert!(client.response(id).unwrap()["result"]["isError"].is_null());
        }
    }
    contender
}

fn milliseconds(lab: &Lab, command: &str, input: &str) -> f64 {
    let mut command = lab.command(&command.split(' ').collect::<Vec<_>>());
    command.stdin(std::fs::File::open(lab.write("input", input)).unwrap()).stdout(std::process::Stdio::null());
    let start = Instant::now();
    assert!(command.status().unwrap().success(), "{command:?}");
    start.elapsed().as_secs_f64() * 1e3
}
