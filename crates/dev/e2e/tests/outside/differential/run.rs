//! One run of a scene, and what each of its steps left behind.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Instant;

use tempfile::NamedTempFile;

use super::{Scene, Server, Step};
use crate::git_settings::shell;
use crate::*;

/// The registry's settings stay, and the folders themselves, since running programs have them open.
const CLEAR: &str =
    "cd ..; find project home -mindepth 1 -maxdepth 1 ! -name .npmrc ! -name .config ! -name live -exec rm -rf {} +
                     rm -rf home/.config/git";

#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Direct,
    Guarded,
}

pub struct Run<'a> {
    lab: &'a Lab,
    scene: &'a Scene,
    route: Route,
    /// The gateway, or each server.
    clients: Vec<Client>,
    alongside: Option<Client>,
}

pub struct Outcome {
    /// Without Toolweir's own words.
    pub answer: Value,
    pub notice: String,
    /// Each file's mode and contents.
    pub files: BTreeMap<String, String>,
    pub observed: String,
    /// An archive of the files, after a step that Toolweir spoke of.
    checkpoint: Option<NamedTempFile>,
}

impl<'a> Run<'a> {
    pub fn start(lab: &'a Lab, scene: &'a Scene, route: Route) -> Self {
        Self::prepare(lab, scene);
        let spawn = |command: &mut std::process::Command| Client::spawn(command, LEGACY, json!({})).unwrap();
        let alongside = scene.alongside.as_ref().map(|program| spawn(lab.program("sh").args(["-ec", program])));
        let mut run = Self { lab, scene, route, clients: Vec::new(), alongside };
        for program in run.alongside.iter_mut() {
            next_line(program);
        }
        if route == Route::Guarded {
            run.clients.push(lab.connect(&[], LEGACY, json!({"elicitation": {}})));
            run.clients[0].answerer = Box::new(|_, _| Some(says_yes()));
            return run;
        }
        for server in &scene.servers {
            let mut command = lab.program(installed(lab, server));
            command.args(&server.args).env("PYTHONDONTWRITEBYTECODE", "1").stderr(std::process::Stdio::null());
            run.clients.push(spawn(&mut command));
        }
        for client in run.clients.iter_mut() {
            client.open().unwrap();
        }
        run
    }

    pub fn prepare(lab: &Lab, scene: &Scene) {
        shell(lab, &format!("({CLEAR}); {}", scene.setup));
    }

    pub fn take(&mut self, step: &Step) -> Outcome {
        let (answer, notice) = match step {
            Step::Call(server, tool, arguments) => self.call(server, tool, arguments.clone()),
            Step::User(command) => {
                let ran = Lab::finish(self.lab.program("sh").args(["-ec", command]), "");
                (json!([ran.status, ran.output]), String::new())
            }
            Step::Tell(line) => {
                let program = self.alongside.as_mut().unwrap();
                program.write_line(line.as_bytes()).unwrap();
                (next_line(program).into(), String::new())
            }
        };
        self.observe(answer, notice)
    }

    fn call(&mut self, server: &str, tool: &str, arguments: Value) -> (Value, String) {
        let servers = &self.scene.servers;
        let mut response = match self.route {
            Route::Direct => {
                self.clients[servers.iter().position(|known| known.name == server).unwrap()].call(tool, arguments)
            }
            Route::Guarded if servers.len() == 1 => self.clients[0].call(tool, arguments),
            Route::Guarded => self.clients[0].call(&format!("{server}__{tool}"), arguments),
        }
        .unwrap();
        let blocks = response["result"]["content"].as_array().cloned().unwrap_or_default();
        let text = |block: &Value| block["text"].as_str().unwrap_or_default().to_owned();
        let (notices, content): (Vec<_>, Vec<_>) =
            blocks.into_iter().partition(|block| text(block).starts_with("Toolweir"));
        let answer = json!({
            "content": content,
            "structured": response["result"]["structuredContent"].take(),
            "failed": response["result"]["isError"] == true,
            "error": response["error"].take(),
        });
        (answer, notices.iter().map(text).collect())
    }

    pub fn observe(&self, answer: Value, notice: String) -> Outcome {
        let root = self.lab.path("");
        let is_compared = |entry: &walkdir::DirEntry| {
            let path = entry.path().strip_prefix(&root).unwrap().to_string_lossy();
            !path.ends_with("/.git") && !self.scene.varying.iter().any(|part| path.contains(part))
        };
        let entries =
            ["home", "project"].map(|top| walkdir::WalkDir::new(root.join(top)).into_iter().filter_entry(is_compared));
        let files = entries.into_iter().flatten().map(|entry| {
            let entry = entry.unwrap();
            let (mode, bytes) =
                (entry.metadata().unwrap().permissions().mode(), fs::read(entry.path()).unwrap_or_default());
            let name = entry.path().strip_prefix(&root).unwrap().display().to_string();
            (name, format!("{mode:o} {}", bytes.escape_ascii()))
        });
        let checkpoint = (!notice.is_empty()).then(|| {
            let archive = NamedTempFile::new().unwrap();
            self.tar(&["--exclude=live", "-cf"], &archive, &["home", "project"]);
            archive
        });
        let answer = if self.scene.has_times {
            serde_json::from_str(&without_times(&answer.to_string())).unwrap()
        } else {
            answer
        };
        Outcome { files: files.collect(), observed: shell(self.lab, &self.scene.observe), answer, notice, checkpoint }
    }

    /// Puts the files as the guarded run had them, so that later steps can be compared too.
    pub fn continue_from(&self, guarded: &Outcome) {
        shell(self.lab, CLEAR);
        self.tar(&["-xpf"], guarded.checkpoint.as_ref().unwrap(), &[]);
    }

    fn tar(&self, options: &[&str], archive: &NamedTempFile, folders: &[&str]) {
        let mut tar = std::process::Command::new("tar");
        Lab::finish(tar.args(options).arg(archive.path()).args(folders).current_dir(self.lab.path("")), "").exits(0);
    }
}

impl Drop for Run<'_> {
    /// A server that still ran could write into the next run's files.
    fn drop(&mut self) {
        for client in self.clients.iter_mut().chain(&mut self.alongside) {
            client.hang_up();
        }
        for client in self.clients.iter_mut().chain(&mut self.alongside) {
            let _ = client.child.wait();
        }
    }
}

impl Outcome {
    pub fn difference_from(&self, direct: &Self) -> Option<String> {
        let text = |name: &str, guarded: String, direct: String| {
            (guarded != direct).then(|| format!("{name}\n  guarded: {guarded:.1500}\n  direct:  {direct:.1500}\n"))
        };
        let file = |outcome: &Self, name| format!("{:?}", outcome.files.get(name));
        let files = self.files_unlike(direct).filter_map(|name| text(name, file(self, name), file(direct, name)));
        let answer = text("the answer", self.answer.to_string(), direct.answer.to_string());
        let observed = text("what was observed", self.observed.clone(), direct.observed.clone());
        Some(files.chain(answer).chain(observed).collect::<String>()).filter(|all| !all.is_empty())
    }

    /// Toolweir must have spoken, and either the step changed nothing or it named each file that differs.
    pub fn explains(&self, before: &Self, direct: &Self) -> bool {
        let is_untouched = (&self.files, &self.observed) == (&before.files, &before.observed);
        let is_named = |file: &String| self.notice.contains(file.rsplit('/').next().unwrap());
        let has_failed = self.answer["failed"] == true;
        let is_told = self.files_unlike(direct).all(is_named) && (self.observed == direct.observed || has_failed);
        !self.notice.is_empty() && (is_untouched || is_told)
    }

    fn files_unlike<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a String> {
        let names: BTreeSet<_> = self.files.keys().chain(other.files.keys()).collect();
        names.into_iter().filter(|name| self.files.get(*name) != other.files.get(*name))
    }
}

/// The very program that Toolweir has pinned, so that nothing but the gateway differs.
fn installed(lab: &Lab, server: &Server) -> PathBuf {
    let stores = fs::read_dir(lab.path("state/packages")).unwrap().map(|entry| entry.unwrap().path());
    let mut programs =
        stores.flat_map(|store| ["node_modules/.bin", "venv/bin"].map(|bin| store.join(bin).join(server.program)));
    programs.find(|program| program.exists()).unwrap()
}

fn next_line(program: &mut Client) -> String {
    let mut line = Vec::new();
    program.read_line(&mut line, Instant::now() + program.patience).unwrap();
    String::from_utf8_lossy(&line).into()
}

/// Leaves out each time of the form `2027-01-04T17-45-00-000Z`.
fn without_times(text: &str) -> String {
    let is_time = |word: &str| word.ends_with('Z') && word.contains('T') && word.matches('-').count() >= 5;
    text.split_inclusive(['/', '.']).filter(|word| !is_time(word.trim_end_matches('.'))).collect()
}
