//! A client's own tools, such as its shell and its file reader, as far as its hooks show them.

pub mod glob;
mod own_files;
pub mod prompt;
mod search;

use std::collections::BTreeSet;
use std::rc::Rc;

use toolweir_wire::{Doc, Json, Object, array, quote};

use crate::class::Returns;
use crate::config::Config;
use crate::hosts;
use crate::pins::launch::Launch;
use crate::pins::lock::{Definition, Pin, Pins};
use crate::servers::catalog::Server;

/// The server name under which `accepts`, `despite` and rules refer to a client's own tools.
pub const SOURCE: &str = crate::config::ServerConfig::RESERVED_NAME;
pub const FETCH: &str = "fetch";
pub const SEARCH: &str = "search";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Builtin {
    /// Shows the file or the folder that it names.
    Read,
    /// Searches the contents of everything under a folder.
    Grep,
    /// Lists the names that fit a glob.
    Glob,
    /// Shows the files that fit a glob.
    ReadMany,
    /// Loads a skill, whose text can pull in files and the output of commands.
    Skill,
    Write,
    Shell,
    Fetch,
    /// Searches the web through the model's own provider.
    Search,
    /// Leaves a text that comes back as a prompt, where it would count as the user's own.
    Prompt,
}

impl Builtin {
    /// Recognises a tool by its name, or else by the shape of its input. It is `None` for an MCP tool, which the gateway
    /// judges, and for one that touches no file and no network.
    pub fn of(tool: &str, input: Json<'_>) -> Option<Self> {
        let has = |keys: &[&str]| keys.iter().any(|key| input.get(key).is_present());
        Some(match tool {
            _ if tool.starts_with("mcp_") => return None,
            "Read" | "read_file" | "list_directory" | "view_image" | "read_background_output" => Self::Read,
            "Grep" | "grep_search" | "search_file_content" => Self::Grep,
            "Glob" | "glob" | "LS" => Self::Glob,
            "read_many_files" => Self::ReadMany,
            "Skill" | "activate_skill" => Self::Skill,
            "Write" | "Edit" | "MultiEdit" | "NotebookEdit" | "apply_patch" | "write_file" | "replace" => Self::Write,
            "Bash" | "run_shell_command" => Self::Shell,
            "WebFetch" | "web_fetch" => Self::Fetch,
            "WebSearch" | "google_web_search" | "web_search" => Self::Search,
            "CronCreate" | "ScheduleWakeup" | "SendMessage" => Self::Prompt,
            // These only name a plan's file or a folder to work in.
            "EnterWorktree" | "ExitPlanMode" | "exit_plan_mode" | "get_internal_docs" => return None,
            _ if has(&["command", "cmd"]) => Self::Shell,
            _ if has(&["url", "urls", "ws"]) => Self::Fetch,
            _ if own_files::named_paths(input).next().is_none() => return None,
            _ if has(&["content", "edits", "new_string", "newString"]) => Self::Write,
            _ if has(&["pattern", "query"]) => Self::Grep,
            _ => Self::Read,
        })
    }

    pub fn returns(self, input: Json<'_>) -> Returns {
        let is_download = |command: &str| {
            command.contains("://")
                || command.split([' ', ';', '|', '&', '(', '\n']).any(|word| ["curl", "wget", "gh"].contains(&word))
        };
        let is_local =
            |address: &String| url::Url::parse(address).is_ok_and(|url| url.host_str().is_some_and(hosts::is_local));
        let (private, untrusted) = match self {
            Self::Read | Self::Grep | Self::Glob | Self::ReadMany | Self::Skill => (true, false),
            Self::Shell => (true, is_download(&command_of(input))),
            Self::Fetch => (input.strings().flat_map(addresses_in).any(|address| is_local(&address)), true),
            Self::Search => (false, true),
            Self::Write | Self::Prompt => (false, false),
        };
        Returns { private, untrusted }
    }

    /// What the call sends out, as the name of a tool of [`web_server`] and its arguments.
    pub fn outbound(self, tool: &str, input: Json<'_>) -> Option<(&'static str, Doc)> {
        let (mut addresses, mut more) = (BTreeSet::new(), Object::new());
        match self {
            Self::Search => return Some((SEARCH, Doc::parse(input.raw()).ok()?)),
            // The addresses in a prompt are given, so the model may not put one there that it could not visit.
            Self::Prompt => addresses
                .extend(input.strings().filter_map(Json::as_str).flat_map(|text| prompt::addresses_to_judge(&text))),
            Self::Fetch => {
                let named = [input.get("url"), input.get("ws").get("url")].into_iter().chain(input.get("urls").items());
                addresses.extend(named.filter(|url| url.is_present()).map(|url| url.raw().into()));
                // Gemini CLI's tool has its addresses inside a prompt. The rest of a prompt goes only to the provider.
                let prompt = if tool == "web_fetch" { input.get("prompt") } else { Json::ABSENT };
                addresses.extend(addresses_in(prompt).iter().map(|address| quote(address)));
                more = more.raw("protocols", input.get("ws").get("protocols").raw());
            }
            _ => return None,
        }
        let url = match addresses.len() {
            0 if self == Self::Prompt => return None,
            1 => addresses.into_iter().collect(),
            _ => array(addresses),
        };
        Some((FETCH, Doc::parse(Object::new().raw("url", url).joined(more).finish()).expect("its parts are JSON")))
    }
}

/// White space beyond ASCII need not end an address.
fn addresses_in(text: Json<'_>) -> Vec<String> {
    let text = text.as_str().unwrap_or_default();
    text.split_ascii_whitespace().filter(|word| word.contains("://")).map(Into::into).collect()
}

fn command_of(input: Json<'_>) -> String {
    let words = ["command", "cmd"].into_iter().flat_map(|key| input.get(key).strings());
    words.filter_map(Json::as_str).collect::<Vec<_>>().join(" ")
}

/// Built-in fetching and searching as a server, so that the one flow table and the user's rules judge them.
/// The provider has the whole conversation already, so a search may follow any private data. It hands the query on to
/// a search engine, so a secret or a private text in it still asks.
pub fn web_server(config: &Rc<Config>) -> Server {
    let settings = toml::from_str(include_str!("web.toml")).expect("the tests use it");
    let tool = |name: &str| {
        let definition =
            format!(r#"{{"name":"{name}","inputSchema":{{"type":"object","additionalProperties":true}}}}"#);
        (name.into(), Pin::new(Definition::new(&definition)))
    };
    let pins = Pins { launch: Launch::of(&settings), tools: [FETCH, SEARCH].map(tool).into(), ..Pins::default() };
    Server::new(SOURCE, settings, config, Some(Rc::new(pins)))
}
