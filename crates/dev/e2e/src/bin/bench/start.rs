//! What confinement adds to a start, beside bubblewrap, and what the package store saves, beside `npx` and `uvx`.

use std::io;
use std::process::Command;
use std::time::Instant;

use serde_json::{Value, json};
use toolweir_e2e::{Lab, binary, python_program, repository};
use toolweir_scripted::{Client, text_of};

use crate::Common;
use crate::report::{Table, median};

pub fn run(options: &Common) -> io::Result<()> {
    confinement(options.rounds)?;
    let folder = std::env::temp_dir().join("toolweir-bench-empty");
    std::fs::create_dir_all(&folder)?;
    let filesystem = ["npx", "-y", "@modelcontextprotocol/server-filesystem@2026.8.31", &folder.to_string_lossy()];
    packages(options.rounds, "npx", &filesystem, ("list_allowed_directories", json!({}), "toolweir-bench-empty"))?;
    let time = [&*python_program("uvx").display().to_string(), "mcp-server-time@2026.10.19"];
    packages(options.rounds, "uvx", &time, ("get_current_time", json!({"timezone": "Asia/Tokyo"}), "+09:00"))
}

/// Each contender is timed with and without its confinement, and the difference is what counts.
fn confinement(rounds: usize) -> io::Result<()> {
    let (lab, server, echo) = (Lab::new(), binary("bench"), ("echo", json!({"text": "hello"}), "hello"));
    for (name, setting) in [("confined", ""), ("unconfined", "sandbox.danger_unconfined = true")] {
        lab.configure(&format!(
            "[servers.{name}]\ncommand = {}\nargs = ['serve']\ntools.'*'.returns = []\n{setting}",
            json!(server)
        ));
    }
    lab.approve();
    let (mut plain, mut wrapped) = (lab.program(&server), lab.program("bwrap"));
    let system = "--unshare-all --die-with-parent --new-session --ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp --ro-bind";
    wrapped.args(system.split(' ')).args([&server, &server, &server]).arg("serve");
    plain.arg("serve");
    let mut pairs = [
        ("bubblewrap", wrapped, plain),
        ("toolweir", lab.command(&["run", "confined"]), lab.command(&["run", "unconfined"])),
    ];
    let mut table = Table::new("bubblewrap");
    for _ in 0..rounds {
        for (name, with, without) in &mut pairs {
            let mut added = (0..15)
                .map(|_| Ok(first_answer(with, &echo)? - first_answer(without, &echo)?))
                .collect::<io::Result<Vec<_>>>()?;
            table.add("added to a start, ms", name, median(&mut added));
        }
    }
    table.print();
    Ok(())
}

fn packages(rounds: usize, launcher: &str, line: &[&str], call: (&str, Value, &str)) -> io::Result<()> {
    let mut lab = Lab::new();
    lab.use_registries();
    // Toolweir takes only a launcher that is on its own PATH.
    let path =
        format!("{}:{}", repository().join("target/venv/bin").display(), std::env::var("PATH").unwrap_or_default());
    lab.env.push(("PATH".into(), path));
    lab.run(&[&["add", "real", "--yes", "--"], line].concat()).exits(0);
    let mut warm = lab.program(line[0]);
    first_answer(warm.args(&line[1..]), &call)?;
    let mut table = Table::new("toolweir");
    for _ in 0..rounds {
        let measure = format!("launch to first answer ({launcher}), ms");
        table.add(&measure, "toolweir", first_answer(&mut lab.command(&["run"]), &call)?);
        table.add(&measure, &format!("warm {launcher}"), first_answer(&mut warm, &call)?);
    }
    table.print();
    Ok(())
}

pub fn first_answer(command: &mut Command, (tool, arguments, expected): &(&str, Value, &str)) -> io::Result<f64> {
    let start = Instant::now();
    let mut client = Client::spawn(command.stderr(std::process::Stdio::null()), "2025-11-25", json!({}))?;
    client.open()?;
    let answer = client.call(tool, arguments.clone())?;
    let took = start.elapsed().as_secs_f64() * 1e3;
    if text_of(&answer).contains(expected) {
        Ok(took)
    } else {
        Err(io::Error::other(format!("a wrong answer: {answer}")))
    }
}
