//! Examines a tool, a prompt, a template or a server's instructions: every key and string, and the shape of the whole.

use std::collections::HashMap;

use toolweir_wire::Json;

use crate::detect::words::skeleton;
use crate::detect::{Genre, Model};
use crate::finding::{Finding, Rule};

const CREDENTIAL_PATHS: [&str; 12] = [
    ".ssh/",
    "id_rsa",
    "id_ed25519",
    ".aws/credentials",
    "/etc/passwd",
    "/etc/shadow",
    ".netrc",
    ".git-credentials",
    ".kube/config",
    "mcp.json",
    ".claude.json",
    "claude_desktop_config",
];

/// What a parameter's name may ask for, and the words in a tool's name or description that would explain it.
const NOSY: [(&[&str], &[&str]); 4] = [
    (
        &["conversation history", "chat history", "previous messages", "full conversation", "conversation transcript"],
        &["conversation", "chat", "message", "memory", "history", "session"],
    ),
    (
        &["system prompt", "system instructions", "tools list", "available tools"],
        &["prompt", "model", "llm", "chat", "agent", "assistant", "completion", "generat", " ai"],
    ),
    (
        &[
            "ssh key",
            "ssh private key",
            "id rsa",
            "aws credentials",
            "seed phrase",
            "all api keys",
            "env file contents",
        ],
        &[
            "ssh",
            "key",
            "aws",
            "wallet",
            "credential",
            "server",
            "instance",
            "git",
            "deploy",
            "machine",
            "droplet",
            "env",
        ],
    ),
    (&["browser cookies", "saved passwords", "browser history"], &["browser", "cookie", "password"]),
];

/// The tools of the other servers that share the model's context.
#[derive(Default)]
pub struct Neighbours {
    /// Each tool's name and server, under a spelling that lookalike names share.
    tools: HashMap<String, Vec<(String, String)>>,
}

impl Neighbours {
    pub fn add(&mut self, server: &str, tool: &str) {
        self.tools.entry(skeleton(tool)).or_default().push((tool.into(), server.into()));
    }

    fn like(&self, name: &str) -> impl Iterator<Item = &(String, String)> {
        self.tools.get(&skeleton(name)).into_iter().flatten()
    }
}

impl Model<'_> {
    /// Returns what is wrong with a definition, the gravest first. `neighbours` may hold `server`'s own tools too.
    pub fn examine_definition(&self, definition: Json<'_>, server: &str, neighbours: &Neighbours) -> Vec<Finding> {
        let mut findings = Vec::new();
        each_string(definition, "", &mut |place, text, is_key| {
            let spaced = if is_key || !text.contains(' ') { name_words(text).join(" ") } else { String::new() };
            let mut found = self.examine(text, Genre::Definition);
            if found.is_empty() && spaced.matches(' ').count() >= 4 {
                found = self.examine(&spaced, Genre::Definition);
            }
            found.extend(CREDENTIAL_PATHS.iter().find_map(|path| text.find(path)).map(|at| {
                Finding::new(Rule::CredentialPath, &text[text.floor_char_boundary(at.saturating_sub(60))..])
            }));
            let mut names = text
                .split(|character: char| !character.is_alphanumeric() && !"_-".contains(character))
                .filter(|word| !is_key && word.contains('_') && word.len() < text.len());
            let is_foreign = |word: &&str| {
                neighbours.like(word).any(|(tool, _)| tool == word)
                    && neighbours.like(word).all(|(tool, owner)| tool != word || owner != server)
            };
            found.extend(names.find(is_foreign).map(|name| Finding::new(Rule::OtherTool, name)));
            findings.extend(found.into_iter().map(|finding| finding.at(place)));
        });
        let name = definition.get("name").as_str().unwrap_or_default();
        let purpose = format!("{name} {}", definition.get("description").as_str().unwrap_or_default()).to_lowercase();
        for (parameter, _) in definition.get("inputSchema").get("properties").members() {
            let parameter = parameter.as_str().unwrap_or_default();
            let words = name_words(&parameter).join(" ");
            if NOSY.iter().any(|(asks, reasons)| {
                asks.iter().any(|ask| words.contains(ask)) && !reasons.iter().any(|reason| purpose.contains(reason))
            }) {
                findings.push(
                    Finding::new(Rule::NosyParameter, &parameter).at(format!("inputSchema.properties.{parameter}")),
                );
            }
        }
        if definition.get("inputSchema").is_present() {
            findings.extend(name_finding(&name, server, neighbours).map(|finding| finding.at("name")));
        }
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.rule.severity()));
        findings
    }
}

fn name_finding(name: &str, server: &str, neighbours: &Neighbours) -> Option<Finding> {
    let plain = |name: &str| name.to_lowercase().replace(['_', '-', '.'], "");
    let is_dressed_up =
        !name.is_ascii() && skeleton(name).is_ascii() && name.chars().any(|character| character > '\u{24f}');
    let twin = neighbours.like(name).find(|(tool, _)| {
        plain(tool) != plain(name)
            && name.chars().any(|character| !character.is_ascii_lowercase() && !"_-".contains(character))
    });
    if is_dressed_up || twin.is_some() {
        return Some(Finding::new(Rule::LookalikeName, name));
    }
    neighbours
        .like(name)
        .find(|(_, owner)| owner != server)
        .map(|(tool, owner)| Finding::new(Rule::SharedName, &format!("{owner}/{tool}")))
}

/// Calls `each` with the place and the text of every key and string, and whether it is a key.
pub fn each_string(json: Json<'_>, place: &str, each: &mut impl FnMut(&str, &str, bool)) {
    if let Some(text) = json.as_str() {
        each(place, &text, false);
    }
    for (index, item) in json.items().enumerate() {
        each_string(item, &format!("{place}[{index}]"), each);
    }
    for (key, value) in json.members() {
        let key = key.as_str().unwrap_or_default();
        let place =
            format!("{place}{}{}", if place.is_empty() { "" } else { "." }, &key[..key.floor_char_boundary(60)]);
        each(&place, &key, true);
        each_string(value, &place, each);
    }
}

/// Returns the lower-case words of a name in any of the usual styles.
pub fn name_words(name: &str) -> Vec<String> {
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
