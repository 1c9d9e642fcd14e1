//! Tells git's own bookkeeping in a repository's config from a change that could run code.
//!
//! It knows only lines as git itself writes them. Any other line must stay exactly as it was, in the same section, so
//! no difference between this reader and git's can hide a setting.

use std::collections::BTreeMap;

/// Sections, and their keys that run nothing. A star stands for any subsection.
const BOOKKEEPING: [(&str, &[&str]); 12] = [
    ("branch.*", &["remote", "pushremote", "merge", "rebase", "description", "vscode-merge-base", "gh-merge-base"]),
    ("remote.*", &["url", "fetch", "tagopt", "prune", "promisor", "partialclonefilter", "gh-resolved"]),
    ("submodule.*", &["url", "active"]),
    ("submodule", &["active"]),
    ("core", &["repositoryformatversion", "filemode", "bare", "logallrefupdates", "ignorecase", "symlinks"]),
    ("core", &["precomposeunicode", "autocrlf", "eol", "sparsecheckout", "sparsecheckoutcone"]),
    ("extensions", &["objectformat", "refstorage", "worktreeconfig"]),
    ("user", &["name", "email"]),
    ("init", &["defaultbranch"]),
    ("pull", &["rebase", "ff"]),
    ("push", &["default", "autosetupremote"]),
    ("lfs", &["repositoryformatversion"]),
];

const SCHEMES: [&str; 5] = ["https", "http", "ssh", "git", "file"];

/// Whether `new` differs from `old` only in settings that run nothing, and leaves each remote's address as it was.
pub fn is_bookkeeping(old: &str, new: &str) -> bool {
    let (old, new) = (lines(old), lines(new));
    let is_other = |line: &&Line<'_>| !line.is_bookkeeping();
    let (mut before, after) = (addresses(&old).into_iter(), addresses(&new));
    old.iter().filter(is_other).eq(new.iter().filter(is_other))
        && before.all(|(remote, known)| after.get(&remote) == Some(&known))
}

/// The `url` lines of each remote or submodule, by its name.
fn addresses<'a>(lines: &[Line<'a>]) -> BTreeMap<(String, Option<&'a str>), Vec<&'a str>> {
    let mut addresses: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (line, (section, name)) in
        lines.iter().filter(|line| line.key_is("url")).filter_map(|line| Some((line, line.section?)))
    {
        addresses.entry((section.to_ascii_lowercase(), name)).or_default().push(line.text);
    }
    addresses
}

/// The paths that `config` takes hooks or more settings from, each with whether it is a folder of hooks.
pub fn paths_in(config: &str) -> impl Iterator<Item = (&str, bool)> {
    lines(config).into_iter().filter_map(|line| {
        let section = line.section?.0;
        let is_hooks = section.eq_ignore_ascii_case("core") && line.key_is("hookspath");
        let is_include = section.to_ascii_lowercase().starts_with("include") && line.key_is("path");
        (is_hooks || is_include).then_some((line.setting()?.1.trim_matches('"'), is_hooks))
    })
}

/// The checkout that a submodule's config names as its own.
pub fn worktree_in(config: &str) -> Option<&str> {
    let mut settings = lines(config).into_iter().filter(|line| line.section == Some(("core", None)));
    Some(settings.find(|line| line.key_is("worktree"))?.setting()?.1)
}

/// A line that is neither blank nor a plain header.
#[derive(PartialEq)]
struct Line<'a> {
    /// The section and the subsection. `None` after a header that is not a plain one.
    section: Option<(&'a str, Option<&'a str>)>,
    text: &'a str,
}

fn lines(config: &str) -> Vec<Line<'_>> {
    let (mut lines, mut section, mut is_continued) = (Vec::new(), None, false);
    for text in config.lines().map(|line| line.trim_matches([' ', '\t'])) {
        match header(text) {
            _ if is_continued => {
                section = None;
                lines.push(Line { section, text });
            }
            Some(plain) => section = Some(plain),
            None if text.is_empty() => {}
            None => {
                let is_setting = text.starts_with(|first: char| first.is_ascii_alphabetic() || "#;".contains(first));
                lines.push(Line { section, text });
                section = section.filter(|_| is_setting);
            }
        }
        is_continued = text.ends_with('\\');
    }
    lines
}

/// `[name]` or `[name "subsection"]`, and nothing else on the line.
fn header(text: &str) -> Option<(&str, Option<&str>)> {
    let inside = text.strip_prefix('[')?.strip_suffix(']')?;
    let (name, subsection) = match inside.split_once(" \"") {
        Some((name, rest)) => (name, Some(rest.strip_suffix('"')?)),
        None => (inside, None),
    };
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        && !subsection
            .is_some_and(|name| name.contains(|character: char| "\"\\".contains(character) || character.is_control()));
    is_plain.then_some((name, subsection))
}

impl<'a> Line<'a> {
    fn setting(&self) -> Option<(&'a str, &'a str)> {
        self.text
            .split_once('=')
            .map(|(key, value)| (key.trim_end_matches([' ', '\t']), value.trim_start_matches([' ', '\t'])))
    }

    fn key_is(&self, known: &str) -> bool {
        self.setting().is_some_and(|(key, _)| key.eq_ignore_ascii_case(known))
    }

    fn is_bookkeeping(&self) -> bool {
        let Some(((name, subsection), (_, value))) = self.section.zip(self.setting()) else { return false };
        let section = format!("{}{}", name.to_ascii_lowercase(), if subsection.is_some() { ".*" } else { "" });
        let is_known =
            BOOKKEEPING.iter().any(|(known, keys)| *known == section && keys.iter().any(|key| self.key_is(key)));
        // A branch could name an address in place of a remote.
        let is_remote = self.key_is("remote") || self.key_is("pushremote");
        is_known
            && !value.ends_with('\\')
            && !value.contains(char::is_control)
            && (!is_remote || value.chars().all(|character| character.is_alphanumeric() || "-_.".contains(character)))
            && (!self.key_is("url") || is_plain_address(value))
    }
}

/// git runs a helper for `ext::COMMAND` and for an unknown scheme, and ssh takes a host that starts with `-` for an option.
fn is_plain_address(value: &str) -> bool {
    let (scheme, rest) = value.split_once("://").unwrap_or((SCHEMES[0], value));
    SCHEMES.contains(&scheme) && !rest.starts_with('-') && !value.contains("::") && !value.contains(['"', '\\'])
}
