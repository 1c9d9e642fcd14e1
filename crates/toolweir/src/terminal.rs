//! Talking to a person. Every piece of foreign text goes through `visible` before it gets here.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use anyhow::{Result, bail};

/// Like `println!`, but colour follows the terminal and `NO_COLOR`, and a closed pipe is an error to return.
macro_rules! out {
    ($($argument:tt)*) => {{
        use std::io::Write as _;
        writeln!(anstream::stdout(), $($argument)*)?
    }};
}
pub(crate) use out;

fn styled(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

pub fn bold(text: impl Display) -> String {
    styled(Style::new().bold(), text)
}

pub fn dim(text: impl Display) -> String {
    styled(Style::new().dimmed(), text)
}

pub fn good(text: impl Display) -> String {
    styled(AnsiColor::Green.on_default(), text)
}

pub fn bad(text: impl Display) -> String {
    styled(AnsiColor::Red.on_default().bold(), text)
}

pub fn warn(text: impl Display) -> String {
    styled(AnsiColor::Yellow.on_default(), text)
}

pub fn ask(question: &str) -> Result<String> {
    write!(anstream::stdout(), "{question} ")?;
    io::stdout().flush()?;
    let mut answer = String::new();
    if io::stdin().read_line(&mut answer)? == 0 {
        out!();
        bail!("this needs an answer, and the input has ended. Run it in a terminal, or pass --yes");
    }
    Ok(answer.trim().into())
}

/// Anything but a yes is a no.
pub fn confirm(question: &str) -> Result<bool> {
    Ok(["y", "yes"].contains(&ask(&format!("{} [y/N]", bold(question)))?.to_lowercase().as_str()))
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Lays words out in lines of at most 100 columns.
pub fn flowed(words: impl IntoIterator<Item = String>, indent: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in words {
        match lines.last_mut().filter(|line| line.len() + word.len() + 2 <= 100) {
            Some(line) => line.extend(["  ", &word]),
            None => lines.push(format!("{indent}{word}")),
        }
    }
    lines.join("\n")
}

/// Says what a slow step is doing, to a person only.
pub fn progress(subject: &str, doing: &str) {
    if io::stderr().is_terminal() {
        anstream::eprintln!("{}", dim(format!("{}: {doing}…", toolweir_inspect::hidden::visible(subject))));
    }
}

/// Drawn over itself, and only for a person.
pub fn progress_bar(done: usize, total: usize, subject: &str) {
    const WIDTH: usize = 24;
    if std::io::stderr().is_terminal() {
        let bar = format!(
            "[{:<WIDTH$}] {done}/{total} {:.40}",
            "#".repeat(done * WIDTH / total),
            toolweir_inspect::hidden::visible(subject)
        );
        eprint!("\r{:<78}\r", if done < total { &bar } else { "" });
    }
}
