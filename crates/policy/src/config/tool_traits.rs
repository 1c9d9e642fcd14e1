//! The three things that the config can say of a tool: its `effect`, its `reach` and what it `returns`.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Read,
    Write,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Reach {
    None,
    Service,
    Anywhere,
}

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
