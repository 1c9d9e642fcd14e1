//! Prints to a person and reads their answers. Every piece of foreign text goes through `visible` before it gets here.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use anyhow::{Result, bail};
use indicatif::{ProgressFinish, ProgressStyle};
use rustix::termios::{QueueSelector, tcflush};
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

/// Asks a question to which Enter is a yes.
pub fn agree(question: &str) -> Result<bool> {
    Ok(["", "y", "yes"].contains(&ask(&format!("{} [Y/n]", bold(question)))?.to_lowercase().as_str()))
}

/// Shows `lines` and asks one question about all of them. Enter gives each the answer `yes`, and `n` gives each `no`.
/// `skip 2 5` makes exceptions, as does each of the words in `others`.
pub fn checklist<T: Copy>(question: &str, lines: &[String], [yes, no]: [T; 2], others: &[(&str, T)]) -> Result<Vec<T>> {
    let words = [&[("skip", no)], others].concat();
    let hint: String = if let [line] = lines {
        out!("  {line}");
        others.iter().map(|(word, _)| format!("/{word}")).collect()
    } else {
        for (number, line) in (1..).zip(lines) {
            out!("  {} {line}", dim(format!("{number:>2}")));
        }
        words.iter().map(|(word, _)| format!("/{word} NUMBERS")).collect()
    };
    loop {
        let typed = ask(&format!("{} [Y/n{hint}]", bold(question)))?.to_lowercase();
        match typed.as_str() {
            "" | "y" | "yes" => return Ok(vec![yes; lines.len()]),
            "n" | "no" => return Ok(vec![no; lines.len()]),
            _ if lines.len() == 1 && words.iter().any(|(word, _)| *word == typed) => {
                return Ok(words.iter().filter(|(word, _)| *word == typed).map(|(_, answer)| *answer).collect());
            }
            _ => {}
        }
        match with_exceptions(vec![yes; lines.len()], &typed, &words) {
            Some(answers) => return Ok(answers),
            None => out!("{}", warn("Press Enter for all, type n for none, or make exceptions such as: skip 1 2")),
        }
    }
}

/// `None` unless `typed` is one or more of `words`, each followed by the numbers of lines.
fn with_exceptions<T: Copy>(mut answers: Vec<T>, typed: &str, words: &[(&str, T)]) -> Option<Vec<T>> {
    let (mut answer, mut is_complete) = (None, false);
    for piece in typed.split([' ', ',']).filter(|piece| !piece.is_empty()) {
        match words.iter().find(|(word, _)| *word == piece) {
            Some((_, named)) => (answer, is_complete) = (Some(*named), false),
            None => {
                *answers.get_mut(piece.parse::<usize>().ok()?.checked_sub(1)?)? = answer?;
                is_complete = true;
            }
        }
    }
    is_complete.then_some(answers)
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

/// A progress bar that also names the servers which are being installed or started.
pub struct ServerProgress {
    bar: ProgressBar,
    running: RefCell<BTreeMap<String, Step>>,
}

impl ServerProgress {
    pub fn new(total: usize) -> Self {
        let bar = ProgressBar::new(total);
        bar.0.enable_steady_tick(Duration::from_secs(1));
        Self { bar, running: RefCell::default() }
    }

    pub fn note(&self, server: &str, step: Step) {
        let mut running = self.running.borrow_mut();
        running.insert(visible(server).into(), step);
        let doing = [("installing", Step::Installing), ("starting", Step::Listing)].map(|(verb, wanted)| {
            let names = Vec::from_iter(running.iter().filter(|(_, step)| **step == wanted).map(|(name, _)| &**name));
            (!names.is_empty()).then(|| format!("{verb} {}", names.join(", ")))
        });
        self.bar.0.set_message(Vec::from_iter(doing.into_iter().flatten()).join("; "));
        self.bar.0.inc((step == Step::Done).into());
    }
}

/// Drops what was typed at a terminal during a wait. An impatient Enter must not answer a question that nobody has read.
pub fn drop_typed_keys() {
    let _ = tcflush(io::stdin(), QueueSelector::IFlush);
}

/// Counts finished servers on stderr, if that is a terminal, and leaves no trace when it is dropped.
pub struct ProgressBar(indicatif::ProgressBar);

impl ProgressBar {
    pub fn new(total: usize) -> Self {
        let style =
            ProgressStyle::with_template("[{bar:24}] {elapsed} {pos}/{len} {wide_msg}").expect("the template is valid");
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
