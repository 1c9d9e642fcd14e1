//! What a client puts into a prompt beside the user's own words.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use toolweir_inspect::addresses;
use toolweir_wire::quote;

use crate::{Refusal, RefusalCode};

/// Stands for the tool in a label that comes from a prompt.
pub const INLINED: &str = "(a file in the prompt)";

/// An editor's extension sets one of these, and the client then sends the open file and the selection unseen.
pub const EDITOR_VARIABLES: [&str; 2] = ["CLAUDE_CODE_SSE_PORT", "GEMINI_CLI_IDE_SERVER_PORT"];

/// What clients put before files, selections and the output of commands and of other agents.
const MARKERS: [&str; 9] = [
    "--- Content from referenced files ---",
    "<ide_selection>",
    "<ide_opened_file>",
    "<bash-stdout>",
    "<local-command-stdout>",
    "<task-notification>",
    "<teammate-message",
    "# Context from my IDE setup",
    "# Files mentioned by the user",
];

/// An image's marker stands for it in the middle of the user's words.
const IMAGES: [&str; 2] = ["[Image #", "[Image: "];

/// How an editor's context starts and ends where it comes before the user's words.
const EDITOR_CONTEXTS: [(&str, &str); 4] = [
    ("<ide_selection>", "</ide_selection>"),
    ("<ide_opened_file>", "</ide_opened_file>"),
    ("# Context from my IDE setup", "## My request for Codex:"),
    ("# Files mentioned by the user", "## My request for Codex:"),
];

/// Clients differ in what may stand before the `@`, and in how they quote a name.
static MENTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:^|[^A-Za-z0-9])@(?:"([^"]+)"|((?:\\.|[^ \t\r\n])+))"#).expect("the tests use it")
});

pub struct Prompt<'a> {
    /// The part that the user typed. Only its addresses are given.
    pub typed: &'a str,
    /// Everything from the first thing that the client added.
    pub inlined: &'a str,
}

impl<'a> Prompt<'a> {
    pub fn read(text: &'a str) -> Self {
        let first = |text: &str, markers: &[&str]| {
            markers.iter().filter_map(|marker| text.find(marker)).min().unwrap_or(text.len())
        };
        let mut words = text;
        // A selection could spell an end, so where one stands twice, nothing counts as typed.
        while let Some((_, end)) = EDITOR_CONTEXTS.iter().find(|(start, _)| words.trim_start().starts_with(start)) {
            words = words.split_once(end).map(|(_, after)| after).filter(|after| !after.contains(end)).unwrap_or("");
        }
        Self {
            typed: &words[..first(words, &MARKERS)],
            inlined: &text[first(text, &MARKERS).min(first(text, &IMAGES))..],
        }
    }

    /// Whether it calls a custom command or a skill, whose text can pull in files and the output of commands.
    pub fn calls_command(&self) -> bool {
        let first = self.typed.split_whitespace().next().unwrap_or_default();
        first.strip_prefix('/').is_some_and(|name| !name.is_empty() && !name.contains('/'))
    }
}

/// Every path that an `@` in `text` may name, with and without what may only be punctuation or a range of lines.
pub fn mentions(text: &str) -> Vec<String> {
    let mut paths = Vec::new();
    for found in MENTION.captures_iter(text) {
        let whole = found.get(1).or(found.get(2)).map_or("", |name| name.as_str()).replace('\\', "");
        let without_lines = whole.split('#').next().unwrap_or_default();
        let before_space = without_lines.split(char::is_whitespace).next().unwrap_or_default();
        let trimmed =
            [without_lines, before_space].map(|name| name.trim_end_matches(|end: char| !end.is_alphanumeric()));
        let mut spellings = vec![whole.as_str(), without_lines, trimmed[0], trimmed[1]];
        spellings.dedup();
        paths.extend(spellings.into_iter().filter(|name| !name.is_empty()).map(String::from));
    }
    paths
}

/// Whether `prompt` was made from a Gemini CLI command that pulls in a file or a command's output.
/// That client shows a hook only the result, so the command is known by its longest fixed text.
pub fn is_from_inlining_command(prompt: &str, command_file: &str) -> bool {
    static SLOT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?s)[@!{]\{.*?\}+").expect("the tests use it"));
    let Ok(command) = command_file.parse::<toml::Table>() else { return false };
    let template = command.get("prompt").and_then(toml::Value::as_str).unwrap_or_default();
    let longest = SLOT.split(template).map(str::trim).max_by_key(|fixed| fixed.len()).unwrap_or_default();
    (template.contains("@{") || template.contains("!{")) && prompt.contains(longest)
}

/// The addresses that `text` would give as a prompt, each as JSON text.
pub(super) fn addresses_to_judge(text: &str) -> Vec<String> {
    addresses::find(text).map(|address| quote(&format!("https://{address}"))).collect()
}

/// Refuses a prompt whose `@` names one of Toolweir's own files. `files` and `state` are real paths.
pub fn check_mentioned(files: &[PathBuf], state: &Path) -> Result<(), Refusal> {
    if files.iter().any(|file| file.starts_with(state)) {
        let text =
            "an `@` in this prompt would show Toolweir's own state to the model. Remove that `@` and send it again";
        return Err(Refusal::new(RefusalCode::ProtectedPath, text));
    }
    Ok(())
}
