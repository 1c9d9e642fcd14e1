//! The same text means different things to different clients. This puts each one's variables into Toolweir's notation.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    None,
    /// `${NAME}` and `${NAME:-default}`.
    Braces,
    /// Those, and `$NAME`.
    Shell,
    /// `${env:NAME}`, `${input:id}` and the editor's own, such as `${workspaceFolder}`.
    Editor,
    /// `{env:NAME}` and `{file:path}`.
    Bare,
}

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{(?<braced>[^}]*)\}|\$\{|\$(?<plain>[A-Za-z_][A-Za-z0-9_]*)|\{(?<bare>(?:env|file):[^}]*)\}")
        .expect("the tests use it")
});

pub struct Translator<'a> {
    pub syntax: Syntax,
    pub project: Option<&'a Path>,
    /// What only the client can fill in: each variable's name, and the client's own words for it.
    pub forwarded: BTreeMap<String, String>,
    /// The client's own words for each text that was translated.
    pub spellings: BTreeMap<String, String>,
}

impl Translator<'_> {
    pub fn translate(&mut self, text: &str) -> String {
        let translated = REFERENCE.replace_all(text, |found: &Captures<'_>| {
            self.reference(found).unwrap_or_else(|| found[0].replace("${", "$${"))
        });
        self.spellings.insert(translated.to_string(), text.into());
        translated.into()
    }

    fn reference(&mut self, found: &Captures<'_>) -> Option<String> {
        let group = |name| found.name(name).map(|group| group.as_str());
        let inner = match self.syntax {
            Syntax::None => None,
            Syntax::Braces | Syntax::Editor => group("braced"),
            Syntax::Shell => group("braced").or(group("plain")),
            Syntax::Bare => group("bare"),
        }?;
        let reference = match (self.syntax, inner, self.project) {
            (Syntax::Braces | Syntax::Shell, ..) => inner.into(),
            (_, "/" | "pathSeparator", _) => return Some("/".into()),
            (_, "userHome", _) => return Some("${HOME}".into()),
            (_, "workspaceFolder", Some(project)) => return Some(project.display().to_string()),
            _ => match inner.strip_prefix("env:") {
                Some(name) => name.into(),
                None => format!(
                    "CLIENT_{}",
                    inner.to_ascii_uppercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
                ),
            },
        };
        self.forwarded.insert(reference.split(":-").next().unwrap_or_default().into(), found[0].into());
        Some(format!("${{{reference}}}"))
    }
}

/// Puts Toolweir's notation into a client's. `None` if `text` names a variable and the client has no way to.
pub fn untranslate(syntax: Syntax, text: &str, forwarded: &BTreeMap<String, String>) -> Option<String> {
    if matches!(syntax, Syntax::Braces | Syntax::Shell) {
        return Some(text.into());
    }
    let spell = |name: &str| match (forwarded.get(name).filter(|words| !words.is_empty()), syntax) {
        (Some(words), _) => Some(words.clone()),
        (None, Syntax::Editor) => Some(format!("${{env:{name}}}")),
        (None, Syntax::Bare) => Some(format!("{{env:{name}}}")),
        (None, _) => None,
    };
    toolweir_policy::pins::launch::expand(text, spell).ok()
}
