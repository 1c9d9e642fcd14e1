//! Follows `docs/tutorial.md` as a reader would, in one shell.
//!
//! An `sh` block is pasted whole. In a `console` block, `$ ` starts a command, and the lines below it are its output.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use regex::Regex;
use toolweir_e2e::{Machine, repository};

use crate::*;

/// What differs from run to run, apart from a question's id.
const VARYING: &str =
    r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d|TOOLWEIR_SECRET_[0-9a-f]+|\d+ packages|just now|\d+ ?s(econds?)? ago";
const QUESTION_ID: &str = r"\b[0-9a-f]{10}\b";
const END_OF_OUTPUT: &str = "the command ended with status ";

struct Step {
    command: String,
    output: String,
}

fn read_steps(markdown: &str) -> Vec<Step> {
    let (mut steps, mut events) = (Vec::<Step>::new(), Parser::new(markdown));
    while let Some(event) = events.next() {
        let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) = event else { continue };
        let Some(Event::Text(block)) = events.next() else { panic!("a block is empty") };
        match &*language {
            "sh" => steps.push(Step { command: block.to_string(), output: String::new() }),
            "console" => {
                for line in block.lines() {
                    match line.strip_prefix("$ ") {
                        Some(command) => steps.push(Step { command: command.into(), output: String::new() }),
                        None => steps.last_mut().unwrap().output += &format!("{line}\n"),
                    }
                }
            }
            other => panic!("a block of `{other}` would go untested"),
        }
    }
    steps
}

/// Whether `printed` is what the page `shows`. The page may wrap lines, and `…` stands for any text.
fn agrees(shows: &str, printed: &str) -> bool {
    let varying = Regex::new(&format!("{VARYING}|{QUESTION_ID}")).unwrap();
    let [shows, printed] =
        [shows, printed].map(|text| varying.replace_all(text, "?").split_whitespace().collect::<Vec<_>>().join(" "));
    Regex::new(&format!("^{}$", regex::escape(&shows).replace('…', ".+"))).unwrap().is_match(&printed)
}

struct Shell {
    process: Child,
    output: BufReader<ChildStdout>,
}

impl Shell {
    fn start(lab: &Lab) -> Self {
        let mut process = lab.program("bash").arg("-e").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { output: BufReader::new(process.stdout.take().unwrap()), process }
    }

    /// Returns what the command printed. It must succeed.
    fn run(&mut self, command: &str) -> String {
        let input = self.process.stdin.as_mut().unwrap();
        writeln!(input, "{{ {command}\n}} </dev/null 2>&1; echo {END_OF_OUTPUT}$?").unwrap();
        let mut printed = String::new();
        while !printed.contains(END_OF_OUTPUT) && self.output.read_line(&mut printed).unwrap() > 0 {}
        let output = printed.strip_suffix(&format!("{END_OF_OUTPUT}0\n"));
        output.unwrap_or_else(|| panic!("`{command}` failed:\n{printed}")).into()
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}

#[test]
fn every_command_prints_what_the_tutorial_shows() {
    let steps = read_steps(&std::fs::read_to_string(repository().join("docs/tutorial.md")).unwrap());
    assert!(steps.iter().any(|step| step.command.starts_with("toolweir allow")));
    let question_id = Regex::new(QUESTION_ID).unwrap();
    for machine in Machine::BOTH {
        let lab = Lab::on(machine);
        let (mut shell, mut real_ids, mut stale) = (Shell::start(&lab), BTreeMap::new(), Vec::new());
        for Step { command, output } in &steps {
            // A reader types the id that they were shown.
            let typed = real_ids
                .iter()
                .fold(command.clone(), |text, (shown, real): (&&str, &String)| text.replace(shown, real));
            let printed = shell
                .run(&typed)
                .replace(lab.path("home").to_str().unwrap(), "/home/you")
                .replace(lab.path("bin").to_str().unwrap(), "/home/you/.cargo/bin");
            let ids = question_id.find_iter(output).zip(question_id.find_iter(&printed));
            real_ids.extend(ids.map(|(shown, real)| (shown.as_str(), real.as_str().to_owned())));
            if !agrees(output, &printed) {
                stale.push(format!("$ {command}\n{printed}"));
            }
        }
        assert!(stale.is_empty(), "On {machine:?}, docs/tutorial.md should show:\n{}", stale.concat());
        assert!(lab.stored().is_empty() && !lab.path("home/toolweir-tutorial").exists(), "it left files behind");
    }
}

#[test]
fn only_ids_times_and_line_breaks_may_differ_from_the_page() {
    let shows = "2027-01-04 20:43:36  allow e161eb8db3\n  once … done.";
    assert!(agrees(shows, "2028-02-05 01:02:03 allow 0123456789 once it is done.\n"));
    for printed in ["deny 0123456789 once it is done.", "allow 0123456789 once it is done. More."] {
        assert!(!agrees(shows, &format!("2028-02-05 01:02:03 {printed}")));
    }
}
