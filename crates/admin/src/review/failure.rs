//! Why a server did not start, in Toolweir's words and in its own.

use std::fmt;

use toolweir_gateway::StartError;
use toolweir_inspect::secrets::Scanner;

/// How much of a failed server's error output is shown.
const LAST_LINES: usize = 20;

const ERROR_WORDS: [&str; 7] = ["error", "exception", "fatal", "failed", "cannot", "denied", "required"];

pub struct StartFailure {
    pub summary: String,
    /// The end of its error output, with secrets masked.
    pub output: Vec<String>,
}

impl StartFailure {
    pub fn new(error: &StartError) -> Self {
        let last_words = Scanner::default().mask(error.last_words());
        let lines: Vec<_> = last_words.lines().collect();
        Self {
            summary: format!("The server {error}."),
            output: lines[lines.len().saturating_sub(LAST_LINES)..].iter().map(|&line| line.into()).collect(),
        }
    }

    /// The line of its output that most likely gives the cause. Stack traces stand before it in Python, and after it in Node.
    fn telling_line(&self) -> Option<&str> {
        let unindented = || self.output.iter().map(String::as_str).filter(|line| line.starts_with(|first| first > ' '));
        let tells = |line: &&str| ERROR_WORDS.iter().any(|word| line.to_lowercase().contains(word));
        unindented().rfind(tells).or_else(|| unindented().rfind(|line| !line.starts_with('(')))
    }
}

impl fmt::Display for StartFailure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.summary)?;
        self.telling_line().map_or(Ok(()), |line| write!(out, "\nIt said: {line}"))
    }
}
