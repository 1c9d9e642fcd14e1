//! The variables that the gateway needs from the user's environment, and that some clients keep from a server.

use serde_json::{Value, json};
use toolweir_policy::protected::MOVED_BY;

use crate::patch::{add_to, member};
use crate::{Client, Entry, moved};

/// Without these, a client's hooks and its gateway would use different contexts, configs or states.
pub(crate) const OWN: [&str; 3] = ["TOOLWEIR_CONFIG", "TOOLWEIR_CONTEXT", "TOOLWEIR_STATE"];

/// Gemini CLI removes these for their names, or for a password in their values.
const LIKE_SECRETS: [&str; 11] = [
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "ALL_PROXY",
    "all_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "XAUTHORITY",
    "SSH_AUTH_SOCK",
];

/// Only Codex removes these, as it does whatever an entry does not name.
const OTHERS: [&str; 18] = [
    "NO_PROXY",
    "no_proxy",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "DBUS_SESSION_BUS_ADDRESS",
    "BROWSER",
    "SSH_CONNECTION",
    "XDG_RUNTIME_DIR",
    "XDG_CACHE_HOME",
    "NPM_CONFIG_REGISTRY",
    "npm_config_registry",
    "NPM_CONFIG_USERCONFIG",
    "UV_INDEX_URL",
    "UV_DEFAULT_INDEX",
    "UV_CONFIG_FILE",
];

/// Those that Gemini CLI hands over as empty text when they are not set. It has no way to leave one out.
pub fn empty_when_unset() -> impl Iterator<Item = &'static str> {
    LIKE_SECRETS.into_iter().chain(protecting().filter(|name| name.contains("CREDENTIAL") || name.contains("PASSWORD")))
}

/// These tell the sandbox where settings and credentials have been moved, so that it can close those places.
fn protecting() -> impl Iterator<Item = &'static str> {
    MOVED_BY.iter().map(|(name, ..)| *name)
}

impl Client {
    /// Has the client give the gateway what it needs. A variable that the entry sets itself stays as it is.
    pub(crate) fn hand_over(&self, launch: &mut Value, entry: &Entry) {
        match self.name {
            "codex" => {
                let names = OWN.into_iter().chain(LIKE_SECRETS).chain(OTHERS).chain(protecting());
                names.for_each(|name| add_to(member(launch, "env_vars"), json!(name)));
            }
            "gemini-cli" => pass_on(member(launch, "env"), OWN.into_iter().chain(empty_when_unset())),
            // They pass on every variable.
            "claude-code" | "opencode" => {}
            // A tracked file must name no path of this user's.
            _ if entry.is_shared() => {}
            // The others may pass on nothing, and have no notation for a variable that may be unset.
            _ => {
                for (name, path) in moved::variables().filter_map(|name| Some((name, moved::value_of(name)?))) {
                    set_if_absent(member(launch, self.env_key()), name, &path.to_string_lossy());
                }
            }
        }
    }
}

/// In Gemini CLI's notation, which it fills in before it removes anything.
pub(crate) fn pass_on<'a>(env: &mut Value, names: impl IntoIterator<Item = &'a str>) {
    names.into_iter().for_each(|name| set_if_absent(env, name, &format!("${{{name}:-}}")));
}

fn set_if_absent(env: &mut Value, name: &str, value: &str) {
    let slot = member(env, name);
    if slot.is_null() {
        *slot = value.into();
    }
}
