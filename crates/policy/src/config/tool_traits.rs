//! The three things that the config can say of a tool: its `effect`, its `reach` and what it `returns`.

use serde::{Deserialize, Serialize};

/// Whether a call only reads, or can change, send or run something.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Read,
    Write,
}

/// Where a call's arguments can go: nowhere beyond the server, to the server's own service, or to any address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Reach {
    None,
    Service,
    Anywhere,
}

/// What a result holds: the user's private data, text that strangers could have written, both or neither.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(from = "Vec<Label>", into = "Vec<Label>")]
pub struct Returns {
    pub private: bool,
    pub untrusted: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
enum Label {
    Private,
    Untrusted,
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
