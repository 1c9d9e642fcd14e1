//! Prints to a person and reads their answers. Every piece of foreign text goes through `visible` before it gets here.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use anyhow::{Result, bail};
use indicatif::{ProgressFinish, ProgressStyle};
use toolweir_admin::review::Step;
use toolweir_inspect::hidden::visible;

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

/// Prints a question, and reads one line.
pub fn ask(question: &str) -> Result<String> {
    write!(anstream::stdout(), "{question} ")?;
    io::stdout().flush()?;
    let mut answer = String::new();
    if io::stdin().read_line(&mut answer)? == 0 {
        out!();
        bail!(
            "this question needs an answer, but there is no more input. Run the command in a terminal, or pass --yes"
        );
    }
    Ok(answer.trim().into())
}

/// Asks a question to which anything but a yes is a no.
pub fn confirm(question: &str) -> Result<bool> {
    Ok(["y", "yes"].contains(&ask(&format!("{} [y/N]", bold(question)))?.to_lowercase().as_str()))
}

/// Lays words out in lines of at most 100 columns.
pub fn wrap_words(words: impl IntoIterator<Item = String>, indent: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in words {
        match lines.last_mut().filter(|line| line.len() + word.len() + 2 <= 100) {
            Some(line) => line.extend(["  ", &word]),
            None => lines.push(format!("{indent}{word}")),
        }
    }
    lines.join("\n")
}

/// Says which slow step has begun for a server, if a person is watching.
pub fn show_step(server: &str, step: Step) {
    let doing = match step {
        Step::Installing => "downloading and installing its packages",
        Step::Listing => "starting it to see what it offers",
    };
    if io::stderr().is_terminal() {
        anstream::eprintln!("{}", dim(format!("{}: {doing}…", visible(server))));
    }
}

/// Counts finished servers on stderr, if that is a terminal, and leaves no trace when it is dropped.
pub struct ProgressBar(indicatif::ProgressBar);

impl ProgressBar {
    pub fn new(total: usize) -> Self {
        let style = ProgressStyle::with_template("[{bar:24}] {pos}/{len} {wide_msg}").expect("the template is valid");
        let bar = indicatif::ProgressBar::new(total as u64).with_style(style.progress_chars("# "));
        bar.tick();
        Self(bar.with_finish(ProgressFinish::AndClear))
    }

    /// `server` may be a stranger's text, so it is escaped here.
    pub fn advance(&self, server: &str) {
        self.0.set_message(visible(server).into_owned());
        self.0.inc(1);
    }
}
