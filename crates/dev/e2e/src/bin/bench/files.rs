//! What guarding files costs the real filesystem and git servers: their start, and their work in a large repository.

use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Instant;

use serde_json::json;
use toolweir_e2e::{Lab, Machine};
use toolweir_scripted::{Client, text_of};

use crate::report::{Table, median};
use crate::start::first_answer;

/// About the shape of Linux's source: 14 files in a folder.
const FOLDERS: usize = 4096;
const FILES_EACH: usize = 14;

#[derive(clap::Args)]
pub struct Options {
    /// How often each contender is measured
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    /// A folder whose copy is the repository, in place of made-up files
    #[arg(long)]
    source: Option<PathBuf>,
}

pub fn run(options: &Options) -> io::Result<()> {
    let mut lab = Lab::on(Machine::Open);
    let project = lab.path("project");
    match &options.source {
        Some(source) => {
            drop(Lab::finish(std::process::Command::new("cp").arg("-rT").args([source, &project]), "").exits(0))
        }
        None => {
            for number in 0..FOLDERS * FILES_EACH {
                let folder = number / FILES_EACH;
                lab.write(
                    &format!("project/{}/{}/{}/{number}.c", folder / 256, folder / 16 % 16, folder % 16),
                    "int x;\n",
                );
            }
        }
    }
    // An index that is no older than its files would have git read them all again.
    let commit = "git init -q; sleep 1; git add -f .; git -c user.name=A -c user.email=a@example.com -c gc.auto=0 commit -qm All; touch needle.txt; git ls-files";
    let listed = Lab::finish(lab.program("sh").args(["-ec", commit]), "").exits(0).stdout;
    let some: Vec<_> = listed.lines().step_by(97).take(200).map(|file| project.join(file)).collect();
    println!("{} files", listed.lines().count());

    let folder = project.to_string_lossy();
    let servers = [
        ("files", vec!["npx", "-y", "@modelcontextprotocol/server-filesystem@2026.8.31", &folder]),
        ("git", vec!["uvx", "--with", "gitpython==3.2.1", "mcp-server-git@2026.10.19", "--repository", &folder]),
    ];
    for (name, line) in &servers {
        for (suffix, setting) in
            [("", ""), ("-unconfined", "sandbox.danger_unconfined = true\ntools.'*'.reach = 'none'")]
        {
            lab.configure(&format!(
                "[servers.{name}{suffix}]\ncommand = '{}'\nargs = {}\n{setting}",
                line[0],
                json!(line[1..])
            ));
        }
    }
    lab.approve();
    let starts = [
        ("files", ("list_allowed_directories", json!({}), "project")),
        ("git", ("git_branch", json!({"repo_path": project, "branch_type": "local"}), "*")),
    ];
    let calls = [
        ("files", ("search_files", json!({"path": project, "pattern": "**/needle.txt"}), "needle.txt")),
        ("files", ("read_multiple_files", json!({"paths": some}), "project")),
        ("git", ("git_status", json!({"repo_path": project}), "needle.txt")),
    ];
    for machine in Machine::BOTH {
        lab.machine = Some(machine);
        let contenders = |name: &str| {
            [("unconfined", format!("{name}-unconfined")), ("guarded", name.into())]
                .map(|(role, server)| (role, lab.command(&["run", &server])))
        };
        let mut table = Table::new("unconfined");
        for (name, call) in &starts {
            let mut commands = contenders(name);
            for _ in 0..options.rounds * 3 {
                for (role, command) in &mut commands {
                    table.add(&format!("start of {name}, ms"), role, first_answer(command, call)?);
                }
            }
        }
        for (name, (tool, arguments, expected)) in &calls {
            let mut clients = Vec::new();
            for (role, mut command) in contenders(name) {
                let mut client = Client::spawn(command.stderr(Stdio::null()), "2025-11-25", json!({}))?;
                client.open().and_then(|_| client.call(tool, arguments.clone()))?;
                clients.push((role, client));
            }
            for _ in 0..options.rounds {
                let mut times = [Vec::new(), Vec::new()];
                while times[0].len() < 9 && times[0].iter().sum::<f64>() < 1000.0 {
                    for ((_, client), times) in clients.iter_mut().zip(&mut times) {
                        let start = Instant::now();
                        let answer = client.call(tool, arguments.clone())?;
                        times.push(start.elapsed().as_secs_f64() * 1e3);
                        assert!(text_of(&answer).contains(expected), "a wrong answer: {answer}");
                    }
                }
                for ((role, _), times) in clients.iter().zip(&mut times) {
                    table.add(&format!("{tool}, ms"), role, median(times));
                }
            }
        }
        println!("\n{machine:?}");
        table.print();
    }
    Ok(())
}
