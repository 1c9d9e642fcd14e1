//! What becomes of each key of an entry. An entry with a key that is not known here is left alone, since guarding it
//! could change what it does.

use serde_json::{Value, json};

use super::Obstacle;

/// The keys that move into Toolweir's config.
pub const CARRIED: [&str; 19] = [
    "command",
    "cmd",
    "args",
    "env",
    "envs",
    "environment",
    "cwd",
    "url",
    "httpUrl",
    "serverUrl",
    "uri",
    "headers",
    "http_headers",
    "env_http_headers",
    "bearer_token_env_var",
    "oauth",
    "oauth_resource",
    "scopes",
    "auth",
];

/// The keys that stay with the client, since they mean the same for the gateway as for the server. Each is accepted
/// for every client, because people copy entries between clients, and a client ignores another's keys.
const KEPT: &[&[&str]] = &[
    &["type", "name", "description", "enabled", "disabled", "timeout"],
    // Claude Code
    &["alwaysLoad", "request_timeout_ms"],
    // Codex
    &["env_vars", "required", "tools", "enabled_tools", "disabled_tools", "default_tools_approval_mode"],
    &["startup_timeout_sec", "startup_timeout_ms", "startup_readiness", "tool_timeout_sec", "omit_tools_from"],
    &["supports_parallel_tool_calls", "tool_input_schema_max_bytes"],
    // Gemini CLI
    &["trust", "includeTools", "excludeTools"],
    // Cursor and VS Code
    &["envFile", "dev", "gallery", "version"],
    // Cline and Windsurf
    &["transport", "transportType", "autoApprove", "alwaysAllow", "disabledTools", "metadata"],
    // Zed
    &["source", "settings"],
    // Goose
    &["env_keys", "bundled", "display_name", "available_tools"],
    &["comment", "note", "icon"],
];

const HEADER_PROGRAM: &str = "runs a program for its headers, which Toolweir does not do";
const ELSEWHERE: &str = "has the client start the server on another machine, where Toolweir cannot guard it";

/// The keys that Toolweir cannot carry over, each with what it does.
const UNSUPPORTED: [(&str, &str); 11] = [
    ("headersHelper", HEADER_PROGRAM),
    ("http_headers_helper", HEADER_PROGRAM),
    ("http_headers_helper_env_vars", HEADER_PROGRAM),
    ("authProviderType", "signs in with Google's credentials, which Toolweir does not do"),
    ("auth", "signs in in a way that only this client can"),
    ("tcp", "names a transport that Toolweir does not support"),
    ("environment_id", ELSEWHERE),
    ("experimental_environment", ELSEWHERE),
    ("remote", ELSEWHERE),
    ("sandboxEnabled", "would put Toolweir itself into the client's sandbox, where it cannot work"),
    ("sandbox", "has settings for the client's own sandbox, in which Toolweir cannot work"),
];

/// Codex refuses its whole config if an entry that has a command has one of these.
pub const ONLY_WITH_URL: [&str; 3] = ["oauth_resource", "http_headers_helper", "http_headers_helper_env_vars"];

const TRANSPORTS: [&str; 8] =
    ["stdio", "local", "remote", "http", "sse", "streamableHttp", "streamable-http", "streamable_http"];

/// Finds the first key of an entry that keeps it from being guarded.
pub fn find_obstacle(entry: &Value) -> Option<Obstacle> {
    let nested = entry["transport"].as_object().into_iter().flatten();
    let mut members = entry.as_object()?.iter().chain(nested).filter(|(key, value)| !is_harmless(key, value));
    members.find_map(|(key, value)| {
        if let Some(&(key, effect)) = UNSUPPORTED.iter().find(|(known, _)| known == key) {
            return Some(Obstacle::UnsupportedKey { key, effect });
        }
        match (key.as_str(), value) {
            ("type" | "transport" | "transportType", Value::String(kind)) if !TRANSPORTS.contains(&kind.as_str()) => {
                Some(Obstacle::UnknownTransport(kind.clone()))
            }
            ("env_vars", Value::Array(names)) if names.iter().any(|name| name["source"] == "remote") => {
                Some(Obstacle::RemoteVariable)
            }
            (key, _) if CARRIED.contains(&key) || KEPT.iter().any(|keys| keys.contains(&key)) => None,
            _ => Some(Obstacle::UnknownKey(key.clone())),
        }
    })
}

/// Whether a member is a comment, an empty value, or a setting that only spells out the default.
fn is_harmless(key: &str, value: &Value) -> bool {
    let default = match key {
        "auth" => json!("oauth"),
        "authProviderType" => json!("dynamic_discovery"),
        "environment_id" | "experimental_environment" => json!("local"),
        "remote" | "sandboxEnabled" => json!(false),
        _ => Value::Null,
    };
    key.starts_with(['_', '$', '/', '#']) || [default, Value::Null, json!(""), json!([]), json!({})].contains(value)
}
