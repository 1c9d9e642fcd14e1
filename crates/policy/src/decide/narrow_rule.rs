//! Builds the narrow `allow` rule that the page offers for a call which the user keeps allowing.
//!
//! Nothing says which arguments of an unknown tool name its target. So every argument counts as one and is bound,
//! except text under a name that is known to mean content. If one cannot be bound, there is no rule.

use std::path::{Component, Path};
use std::rc::Rc;

use toml::Spanned;
use toolweir_inspect::definition::name_words;
use toolweir_inspect::secrets::placeholders;
use toolweir_wire::{Digest, Json, Kind, quote};

use crate::config::{Rule, Then};
use crate::paths::is_path_name;
use crate::prose::list;
use crate::servers::catalog::Server;
use crate::{Facts, Verdict, judge};

/// The last words of the names of arguments that say what a call carries, and not where it goes.
const CONTENT: [&str; 7] = ["content", "contents", "text", "body", "description", "html", "markdown"];

/// These are content if they hold several words. One word may be the id of a message or a comment.
const PROSE: [&str; 2] = ["message", "comment"];

/// These are content only if the tool makes something new. A wiki's `edit_page` finds its page by the title.
const HEADINGS: [&str; 2] = ["title", "subject"];

/// A tool makes something new if its name has a word of the first list, and none of the second.
const CREATING: [&str; 6] = ["create", "new", "send", "compose", "draft", "reply"];
const CHANGING: [&str; 4] = ["update", "edit", "replace", "overwrite"];

/// A tool with one of these words in its name runs or destroys something, which no target confines.
const UNBOUNDED: [&str; 17] = [
    "exec", "execute", "run", "eval", "evaluate", "shell", "command", "script", "terminal", "process", "sql", "query",
    "delete", "remove", "drop", "destroy", "kill",
];

/// A path under a name with one of these words is itself the target, and its neighbours are other targets.
const FOLDERS: [&str; 7] = ["repo", "repository", "dir", "directory", "folder", "cwd", "project"];

/// Limits that keep a rule short enough to be read before it is accepted.
const LONGEST_VALUE: usize = 300;
const MOST_ARGUMENTS: usize = 16;

/// An `allow` rule that holds only for one call's targets.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NarrowRule {
    /// `server/tool`.
    pub tool: String,
    /// The condition, in CEL. Calls with the same targets get the same text.
    pub when: String,
    /// What the rule allows, as a sentence.
    pub words: String,
}

/// What the rule must know of the user's files.
#[derive(Clone, Copy)]
pub struct UserFiles<'a> {
    pub home: &'a Path,
    pub is_folder: fn(&Path) -> bool,
}

impl NarrowRule {
    /// `None` unless every target of the call can be bound.
    pub fn for_call(server: &str, tool: &str, arguments: Json<'_>, files: UserFiles<'_>) -> Option<Self> {
        let path = format!("{server}/{tool}");
        let is_named = |words: &[&str]| name_words(tool).iter().any(|word| words.contains(&word.as_str()));
        if is_named(&UNBOUNDED) || path.contains(['*', '?']) || !placeholders(arguments.raw()).is_empty() {
            return None;
        }
        let creates = is_named(&CREATING) && !is_named(&CHANGING);
        let mut binder = Binder { files, creates, bound: Vec::new(), free: Vec::new(), has_target: false };
        let when = binder.object(arguments, "args", "")?;
        if !binder.has_target {
            return None;
        }
        let mut words = format!("{path} will run without a question when {}.", list(&binder.bound));
        if !binder.free.is_empty() {
            words += &format!(" Its {} may be any text.", list(&binder.free));
        }
        Some(Self { tool: path, when, words })
    }

    /// The digest of the question that this very call raises now, if the call would pass with the rule. It would not if,
    /// for example, an `ask` rule covers it, it carries a secret, or the context holds untrusted text, after which no plain rule applies.
    pub fn question_spared(&self, facts: &Facts<'_>) -> Option<Digest> {
        let Verdict::Ask(question) = judge(facts) else { return None };
        let when = Some(Spanned::new(0..0, self.when.clone()).into());
        let rule =
            Rule { tool: self.tool.clone().into(), when, then: Then::Allow, despite: Vec::new(), carries: Vec::new() };
        let mut config = (*facts.server.config).clone();
        config.rules.push(Spanned::new(0..0, rule));
        let Server { name, settings, pins, .. } = facts.server;
        let server = Server::new(name, settings.clone(), &Rc::new(config), Some(pins.clone()));
        matches!(judge(&Facts { server: &server, ..*facts }), Verdict::Pass(_)).then_some(question.digest)
    }
}

/// Walks the arguments. Each method returns a condition on the CEL expression `at`, and notes its meaning under `label`.
struct Binder<'a> {
    files: UserFiles<'a>,
    /// Whether the tool makes something new.
    creates: bool,
    bound: Vec<String>,
    free: Vec<String>,
    /// Whether anything but flags and empty values is bound.
    has_target: bool,
}

impl Binder<'_> {
    fn object(&mut self, object: Json<'_>, at: &str, label: &str) -> Option<String> {
        let mut members: Vec<_> =
            object.members().map(|(key, value)| Some((key.as_str()?, value))).collect::<Option<_>>()?;
        members.sort_by(|left, right| left.0.cmp(&right.0));
        let mut conditions = Vec::new();
        for (name, value) in &members {
            let label = if label.is_empty() { name.to_string() } else { format!("{label}.{name}") };
            conditions.push(self.value(name, *value, &format!("{at}[{}]", quote(name)), &label)?);
        }
        // An argument that this call lacks could be a second target.
        conditions.push(format!("size({at}) == {}", members.len()));
        Some(conditions.join(" && "))
    }

    fn value(&mut self, name: &str, value: Json<'_>, at: &str, label: &str) -> Option<String> {
        match value.kind() {
            _ if self.bound.len() + self.free.len() >= MOST_ARGUMENTS => None,
            Kind::Object if value.members().next().is_some() => self.object(value, at, label),
            Kind::Array if value.items().any(|item| item.is_object() || is_path(name, item)) => {
                // Every item must give the same condition, which then holds for any number of items.
                let label = format!("{label}[]");
                let conditions: Vec<_> =
                    value.items().map(|item| self.value(name, item, "item", &label)).collect::<Option<_>>()?;
                let is_uniform = conditions.iter().all(|condition| *condition == conditions[0]);
                is_uniform.then(|| format!("size({at}) > 0 && {at}.all(item, {})", conditions[0]))
            }
            Kind::String if is_content(name, &value.as_str()?, self.creates) => {
                note(&mut self.free, label.into());
                Some(format!("type({at}) == string"))
            }
            Kind::String if is_path(name, value) => self.path(name, value, at, label),
            _ => self.exact(value, at, label),
        }
    }

    /// A file stands for its folder. A folder, or what may be one, stands only for itself.
    fn path(&mut self, name: &str, value: Json<'_>, at: &str, label: &str) -> Option<String> {
        let text = value.as_str()?;
        let path = text.strip_prefix("~/").map_or_else(|| Path::new(&*text).into(), |rest| self.files.home.join(rest));
        // Each server has its own base for a relative path, and that base moves with the project.
        if !path.is_absolute() || path.components().any(|part| part == Component::ParentDir) {
            return None;
        }
        let is_file = path.extension().is_some()
            && !(self.files.is_folder)(&path)
            && !name_words(name).iter().any(|word| FOLDERS.contains(&word.as_str()));
        // The home, its hidden folders and the top-level ones hold too much that has nothing to do with this file.
        let is_narrow = |folder: &&Path| {
            let is_hidden = folder.parent() == Some(self.files.home)
                && folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            !self.files.home.starts_with(folder) && !is_hidden && folder.components().count() > 2
        };
        let Some(folder) = path.parent().filter(|_| is_file).filter(is_narrow).and_then(Path::to_str) else {
            return self.exact(value, at, label);
        };
        self.has_target = true;
        note(&mut self.bound, format!("{label} is anywhere under {folder}"));
        (folder.len() <= LONGEST_VALUE).then(|| format!("{at}.isUnder({})", quote(folder)))
    }

    fn exact(&mut self, value: Json<'_>, at: &str, label: &str) -> Option<String> {
        let literal = literal(value).filter(|literal| literal.len() <= LONGEST_VALUE)?;
        self.has_target |= !["null", "true", "false", "\"\"", "[]", "{}"].contains(&literal.as_str());
        note(&mut self.bound, format!("{label} is {literal}"));
        Some(format!("{at} == {literal}"))
    }
}

fn note(notes: &mut Vec<String>, text: String) {
    if !notes.contains(&text) {
        notes.push(text);
    }
}

/// One word that looks like an address or a path is a target, whatever its argument is called.
fn is_content(name: &str, text: &str, creates: bool) -> bool {
    let is_one_word = !text.contains(char::is_whitespace);
    let is_address = is_one_word && (text.starts_with(['/', '~']) || text.contains('@') || text.contains("://"));
    let is_free = |word: &str| {
        CONTENT.contains(&word) || (PROSE.contains(&word) && !is_one_word) || (HEADINGS.contains(&word) && creates)
    };
    !is_address && name_words(name).last().is_some_and(|word| is_free(word))
}

/// By its name alone: a leading slash also starts the routes of a web service, which have no folder.
fn is_path(name: &str, value: Json<'_>) -> bool {
    value.kind() == Kind::String && is_path_name(name)
}

/// The value in CEL. A number that is no 64-bit integer has none, since it would also equal its neighbours.
fn literal(value: Json<'_>) -> Option<String> {
    Some(match value.kind() {
        Kind::String => quote(&value.as_str()?),
        Kind::Number => value.as_i64()?.to_string(),
        Kind::Array => format!("[{}]", value.items().map(literal).collect::<Option<Vec<_>>>()?.join(", ")),
        Kind::Object if value.members().next().is_some() => return None,
        _ => value.compact(),
    })
}
