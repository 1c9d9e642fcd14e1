//! What a tool does, what it gives back, and where its arguments can go.

use std::fmt;

use serde::{Deserialize, Serialize};
use toolweir_wire::Json;

use crate::config::ServerConfig;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Class {
    pub effect: Effect,
    pub returns: Returns,
    pub reach: Reach,
    /// Where `effect` came from.
    pub by: Source,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Read,
    Write,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reach {
    None,
    Service,
    Anywhere,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Label>", into = "Vec<Label>")]
pub struct Returns {
    pub private: bool,
    pub untrusted: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Label {
    Private,
    Untrusted,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Config,
    /// The user's answer at review, or their `--trust-hints`.
    Review,
    Default,
}

impl Class {
    pub const STRICTEST: Self = Self {
        effect: Effect::Write,
        returns: Returns { private: true, untrusted: true },
        reach: Reach::Anywhere,
        by: Source::Default,
    };

    /// `answered` is the effect that the user gave at review. A server's annotations have no say here.
    pub fn of(server: &ServerConfig, tool: &str, answered: Option<Effect>) -> Self {
        let settings = server.tool_settings(tool);
        let configured = settings.clone().find_map(|settings| settings.effect).map(|effect| (effect, Source::Config));
        let (effect, by) =
            configured.or(answered.map(|effect| (effect, Source::Review))).unwrap_or((Effect::Write, Source::Default));
        let returns = settings.clone().find_map(|settings| settings.returns).unwrap_or(Self::STRICTEST.returns);
        let reach = settings.clone().find_map(|settings| settings.reach).unwrap_or(Reach::Anywhere);
        Self { effect, returns, reach, by }
    }

    /// The effect to keep when the config says nothing.
    pub fn answered(&self) -> Option<Effect> {
        (self.by == Source::Review).then_some(self.effect)
    }
}

/// What a definition suggests about its tool. It only fills in a proposal for the user.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hint {
    /// It claims to be read-only, but its name says that it changes something.
    Contradictory,
    ReadByAnnotation,
    ReadByName,
    Write,
}

impl Hint {
    pub fn of(name: &str, definition: Json<'_>) -> Self {
        const READS: [&str; 14] = [
            "get", "list", "read", "search", "find", "describe", "show", "view", "lookup", "count", "status", "diff",
            "retrieve", "inspect",
        ];
        const WRITES: [&str; 30] = [
            "create", "update", "delete", "remove", "write", "send", "edit", "add", "set", "put", "patch", "move",
            "execute", "exec", "run", "upload", "push", "merge", "drop", "insert", "kill", "install", "deploy",
            "publish", "transfer", "pay", "reset", "append", "save", "apply",
        ];
        let words = words(name);
        let position = |verbs: &[&str]| words.iter().position(|word| verbs.contains(&word.as_str()));
        let (reads, writes) = (position(&READS), position(&WRITES));
        // In `get_workflow_run` the first verb counts; in `get_and_delete` both do.
        let joins = words.iter().any(|word| word == "and" || word == "or");
        let names_a_write = writes.is_some_and(|writes| joins || reads.is_none_or(|reads| writes < reads));
        let annotations = definition.get("annotations");
        let claim = annotations.get("readOnlyHint");
        match (claim.is_true(), names_a_write) {
            (true, true) => Self::Contradictory,
            (true, false) => Self::ReadByAnnotation,
            (false, false)
                if reads.is_some() && !claim.is_present() && !annotations.get("destructiveHint").is_true() =>
            {
                Self::ReadByName
            }
            (false, _) => Self::Write,
        }
    }
}

/// The lower-case words of a name in any of the usual styles.
pub fn words(name: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut previous = '_';
    for character in name.chars() {
        if !character.is_alphanumeric() || (character.is_uppercase() && previous.is_lowercase()) {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| character.is_alphanumeric()) {
            word.extend(character.to_lowercase());
        }
        previous = character;
    }
    words.retain(|word| !word.is_empty());
    words
}

impl From<Vec<Label>> for Returns {
    fn from(labels: Vec<Label>) -> Self {
        Self { private: labels.contains(&Label::Private), untrusted: labels.contains(&Label::Untrusted) }
    }
}

impl From<Returns> for Vec<Label> {
    fn from(returns: Returns) -> Self {
        let labels = [returns.private.then_some(Label::Private), returns.untrusted.then_some(Label::Untrusted)];
        labels.into_iter().flatten().collect()
    }
}

impl fmt::Display for Class {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let effect = if self.effect == Effect::Read { "read" } else { "write" };
        let reach = match self.reach {
            Reach::None => "reaches nothing",
            Reach::Service => "reaches its own service",
            Reach::Anywhere => "reaches anywhere",
        };
        let returns = match (self.returns.private, self.returns.untrusted) {
            (true, true) => "private and untrusted",
            (true, false) => "private",
            (false, true) => "untrusted",
            (false, false) => "harmless",
        };
        write!(formatter, "{effect}, {reach}, returns {returns} data")
    }
}
