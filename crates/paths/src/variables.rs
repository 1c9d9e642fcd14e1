//! Fills in `${NAME}` and `~` in the config's values.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use toolweir_policy::config::variables::{self, UnsetVariable};

/// Replaces each `${NAME}` by that variable of the environment.
pub fn expand(text: &str) -> Result<String, UnsetVariable> {
    expand_with(text, &BTreeMap::new())
}

/// Replaces each `${NAME}` by the secret of that name, or else by that variable of the environment.
pub fn expand_with(text: &str, secrets: &BTreeMap<String, String>) -> Result<String, UnsetVariable> {
    variables::expand(text, |name| secrets.get(name).cloned().or_else(|| env::var(name).ok()))
}

/// Makes a path from the config absolute. A leading `~` is the user's home.
pub fn absolute(path: &str, cwd: &Path) -> PathBuf {
    let in_home = path.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')).zip(env::home_dir());
    in_home
        .map_or_else(|| cwd.join(path), |(rest, home)| home.join(rest.trim_start_matches('/')))
        .components()
        .collect()
}
