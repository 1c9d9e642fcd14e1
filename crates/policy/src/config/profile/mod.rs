//! Knowledge of particular servers: the grants that they need, and what their tools really do.
//!
//! The built-in data is in `profiles/`, and users can keep files of the same form. The user's config outranks both.
//! Start with [`Profiles::apply`].

mod fill_in;
mod library;
mod matching;
mod own_file;

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Deserialize;

pub use self::library::Profiles;
use self::matching::Match;
use crate::config::tool_traits::Effect;
use crate::config::{Glob, OnChange, ToolConfig};

/// What is known of one server. `docs/profiles.md` describes each key.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    #[serde(skip)]
    pub name: String,
    /// For a profile from the user's own file: the file's settings, which the user approves with the launch.
    #[serde(skip)]
    pub(crate) own_file: Option<serde_json::Map<String, serde_json::Value>>,
    #[serde(rename = "match")]
    matches: Match,
    pub tools: IndexMap<Glob, ToolConfig>,
    /// Tools that only read. They join `tools`, after what stands there.
    reads: Vec<Glob>,
    pub offer: Option<OfferedRules>,
    pub earlier_offer: Option<EarlierOffer>,
    /// Read-only paths that count as its runtime, not as the user's data.
    pub runtime: Vec<String>,
    /// Hosts that it calls for its makers' sake. They are refused without a question.
    pub blocked_hosts: Vec<String>,
    pub data_file: Option<DataFile>,
    /// A variable that must point at the first `runtime` path that exists, since its home is not the user's.
    pub browsers_variable: Option<String>,
    /// It gets no program on its `PATH` but its own runtime.
    pub bare_path: bool,
    /// A folder in the working directory where it leaves files for the client.
    pub output_folder: Option<String>,
    /// A variable that must name that folder, since the server takes a temporary one if it cannot write all around it.
    pub output_variable: Option<String>,
    on_change: Option<OnChange>,
    sandbox: ProfileGrants,
    env: BTreeMap<String, String>,
    extra_arguments: Vec<String>,
    /// Variables whose values the server never needs to see.
    pub(crate) credentials: Vec<String>,
    /// Flags and variables with a token in their values that the server never needs to see.
    pub(crate) tokens_in: Vec<String>,
    /// The hosts that its credentials are for. If there are none, they are for all its hosts.
    credential_hosts: Vec<String>,
    /// Its arguments are the folders that it works in.
    paths_in_arguments: bool,
    /// Its arguments are the addresses of the services that it uses.
    hosts_in_arguments: bool,
    /// Variables that hold such addresses.
    hosts_in_variables: Vec<String>,
    /// The hosts that it uses if neither names one.
    usual_hosts: Vec<String>,
    /// Hosts that it needs only when a variable is set, by that variable.
    hosts_with_variables: BTreeMap<String, Vec<String>>,
    /// Flags that name the repository that it works in.
    repository_flags: Vec<String>,
    /// The flag that names its database, and the file that it takes without one.
    database: Option<(String, String)>,
}

/// The keys of a server's `sandbox` that a profile may fill in. None of them lifts the sandbox.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ProfileGrants {
    read: Vec<String>,
    write: Vec<String>,
    net: Vec<String>,
    lasting_home: Option<bool>,
    unix_sockets: bool,
}

/// The one file in which a server keeps the user's data, and the variable that names it.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DataFile {
    pub variable: String,
    pub name: String,
    /// Where the server kept it before Toolweir, relative to its package.
    pub in_package: String,
}

/// `allow` rules that review offers to write into the config.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OfferedRules {
    pub needs_loopback_only: bool,
    pub summary: String,
    pub when: String,
    pub tools: Vec<String>,
}

/// A condition that review has written into users' configs, and that let through more than its summary said.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EarlierOffer {
    pub when: String,
    /// What must hold too.
    pub needs: super::Condition,
}

impl Profile {
    fn parse(name: &str, text: &str) -> Result<Self, toml::de::Error> {
        let mut profile = Self { name: name.into(), ..toml::from_str(text)? };
        for pattern in std::mem::take(&mut profile.reads) {
            profile.tools.entry(pattern).or_default().effect.get_or_insert(Effect::Read);
        }
        Ok(profile)
    }

    /// Whether it is part of Toolweir, and not from a file of the user's.
    pub fn is_built_in(&self) -> bool {
        self.own_file.is_none()
    }

    /// Whether its grants are for a data file, whose folder the server would make itself.
    pub fn keeps_data(&self) -> bool {
        self.database.is_some() || self.data_file.is_some()
    }

    /// Those of the granted hosts that its credentials are for.
    pub(crate) fn hosts_for_credentials(&self, net: &[String]) -> Vec<String> {
        let hosts = if self.credential_hosts.is_empty() { net } else { &self.credential_hosts };
        hosts.iter().filter(|host| net.contains(host) && !host.starts_with('*')).cloned().collect()
    }
}
