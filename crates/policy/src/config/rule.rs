//! The user's rules, which allow, deny or ask about calls, and the globs by which they name tools and servers.

use serde::Deserialize;
use wildmatch::WildMatch;

use super::Condition;

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// The calls that it is about, as `server/tool`. `*` stands for any text.
    pub tool: Glob,
    pub when: Option<Condition>,
    pub then: Then,
    /// An `allow` stops applying once the model has read untrusted text, unless that came from one of these servers.
    #[serde(default)]
    pub despite: Vec<Glob>,
    /// Servers whose private text an `allow` lets through word for word.
    #[serde(default)]
    pub carries: Vec<Glob>,
}

impl Rule {
    pub(super) fn problem(&self) -> Option<&'static str> {
        let problems = [
            (
                !self.tool.text.contains('/'),
                "a rule's `tool` is `server/tool`; write `*/NAME` for a tool of any server",
            ),
            (
                !self.carries.is_empty() && self.when.is_none(),
                "a rule with `carries` lets private text through, so it needs a `when` that says where the text may go",
            ),
            (
                self.then != Then::Allow && self.despite.len() + self.carries.len() > 0,
                "`despite` and `carries` only go with `then = \"allow\"`, since they widen what a rule allows. Remove them",
            ),
        ];
        problems.into_iter().find(|(found, _)| *found).map(|(_, problem)| problem)
    }
}

/// What a rule does with a call. `deny` beats `ask`, which beats `allow`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Then {
    Allow,
    Ask,
    Deny,
}

/// A name in which `*` stands for any text and `?` for one character.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(!from, with = "String"))]
#[serde(from = "String")]
pub struct Glob {
    pub text: String,
    pattern: WildMatch,
}

impl Glob {
    pub fn matches(&self, name: &str) -> bool {
        self.pattern.matches(name)
    }
}

impl From<String> for Glob {
    fn from(text: String) -> Self {
        Self { pattern: WildMatch::new(&text), text }
    }
}

impl PartialEq for Glob {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Glob {}

impl std::hash::Hash for Glob {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}
