//! Has a client pass on the variables that the gateway needs. Some clients remove them from a server's environment.

use serde_json::{Value, json};
use toolweir_policy::protected::MOVED_BY;

use crate::apps::places;
use crate::document::values::{add_to, member};
use crate::{AppId, ClientApp, ServerEntry};

/// Without these, a client's hooks and its gateway would use different contexts, configs or states.
pub(crate) const TOOLWEIR_VARIABLES: [&str; 3] = ["TOOLWEIR_CONFIG", "TOOLWEIR_CONTEXT", "TOOLWEIR_STATE"];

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
const REMOVED_BY_CODEX: [&str; 18] = [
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

/// Lists the variables that Gemini CLI passes on as empty text when they are not set. It has no way to leave one out.
pub fn empty_when_unset() -> impl Iterator<Item = &'static str> {
    LIKE_SECRETS
        .into_iter()
        .chain(moving_protected_places().filter(|name| name.contains("CREDENTIAL") || name.contains("PASSWORD")))
}

/// Lists the variables that move settings and credentials. The sandbox needs them to close those places to servers.
fn moving_protected_places() -> impl Iterator<Item = &'static str> {
    MOVED_BY.iter().map(|(name, ..)| *name)
}

impl ClientApp {
    /// Has the client give the gateway what it needs. A variable that the entry sets itself stays as it is.
    pub(crate) fn pass_environment(&self, launch: &mut Value, entry: &ServerEntry) {
        match self.id {
            AppId::Codex => {
                let names = TOOLWEIR_VARIABLES
                    .into_iter()
                    .chain(LIKE_SECRETS)
                    .chain(REMOVED_BY_CODEX)
                    .chain(moving_protected_places());
                for name in names {
                    add_to(member(launch, "env_vars"), json!(name));
                }
            }
            AppId::GeminiCli => {
                pass_on(member(launch, "env"), TOOLWEIR_VARIABLES.into_iter().chain(empty_when_unset()))
            }
            // They pass on every variable.
            AppId::ClaudeCode | AppId::Opencode => {}
            // A tracked file must name no path of this user's.
            _ if entry.is_shared() => {}
            // The others may pass on nothing, and have no notation for a variable that may be unset.
            _ => {
                for (name, path) in places::variables().filter_map(|name| Some((name, places::value_of(name)?))) {
                    set_if_absent(member(launch, self.env_key()), name, &path.to_string_lossy());
                }
            }
        }
    }
}

/// Has Gemini CLI pass on `names`. It fills in such references before it removes any variable.
pub(crate) fn pass_on<'a>(env: &mut Value, names: impl IntoIterator<Item = &'a str>) {
    for name in names {
        set_if_absent(env, name, &format!("${{{name}:-}}"));
    }
}

fn set_if_absent(env: &mut Value, name: &str, value: &str) {
    let slot = member(env, name);
    if slot.is_null() {
        *slot = value.into();
    }
}
