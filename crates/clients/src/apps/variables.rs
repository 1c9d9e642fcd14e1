//! Translates variables between a client's notation and Toolweir's. The same text means different things to
//! different clients.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// How a client writes a variable in its settings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    /// It has no variables.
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
        .expect("the pattern is valid")
});

/// Translates the texts of one entry, and remembers how the client wrote them.
pub struct Translator<'a> {
    pub syntax: Syntax,
    pub project: Option<&'a Path>,
    /// The variables that the client must hand to the gateway: each one's name, and how the client writes it.
    pub forwarded: BTreeMap<String, String>,
    /// How the client wrote each translated text.
    pub spellings: BTreeMap<String, String>,
}

impl Translator<'_> {
    /// Puts `text` into Toolweir's notation. Whatever the client takes literally is escaped, so that it stays literal.
    pub fn translate(&mut self, text: &str) -> String {
        let translated = REFERENCE.replace_all(text, |found: &Captures<'_>| {
            self.translate_reference(found).unwrap_or_else(|| found[0].replace("${", "$${"))
        });
        self.spellings.insert(translated.to_string(), text.into());
        translated.into()
    }

    fn translate_reference(&mut self, found: &Captures<'_>) -> Option<String> {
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

/// Puts Toolweir's notation into a client's. Returns `None` if `text` has a variable that the client cannot write.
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
    toolweir_policy::config::variables::expand(text, spell).ok()
}
