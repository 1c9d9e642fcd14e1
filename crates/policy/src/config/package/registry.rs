//! The settings of npm and uv: which choose a registry or a version, and which hold a login.

use std::collections::BTreeSet;

use crate::hosts;

const NPM_CHOICES: [&str; 7] =
    ["registry", "tag", "before", "min-release-age", "legacy-peer-deps", "strict-peer-deps", "engine-strict"];

const UV_CHOICES: [&str; 17] = [
    "UV_INDEX",
    "UV_INDEX_URL",
    "UV_DEFAULT_INDEX",
    "UV_EXTRA_INDEX_URL",
    "UV_FIND_LINKS",
    "UV_INDEX_STRATEGY",
    "UV_PRERELEASE",
    "UV_RESOLUTION",
    "UV_EXCLUDE_NEWER",
    "UV_PYTHON",
    "UV_PYTHON_PREFERENCE",
    "UV_MANAGED_PYTHON",
    "UV_NO_MANAGED_PYTHON",
    "UV_NO_CONFIG",
    "UV_FORK_STRATEGY",
    "UV_NO_SOURCES",
    "UV_TORCH_BACKEND",
];

/// These name files of requirements. uv knows the last only as an option.
pub const REQUIREMENT_FILES: [&str; 4] =
    ["UV_CONSTRAINT", "UV_OVERRIDE", "UV_BUILD_CONSTRAINT", "UV_WITH_REQUIREMENTS"];

/// The npm setting that a variable gives: `npm_config_legacy_peer_deps` gives `legacy-peer-deps`.
pub fn npm_key(variable: &str) -> Option<String> {
    let (_, key) = variable.split_at_checked(11).filter(|(start, _)| start.eq_ignore_ascii_case("npm_config_"))?;
    Some(if key.starts_with(['/', '_']) { key.into() } else { key.to_lowercase().replace('_', "-") })
}

pub fn is_npm_choice(key: &str) -> bool {
    NPM_CHOICES.contains(&key) || (key.starts_with('@') && key.ends_with(":registry"))
}

pub fn is_npm_login(key: &str) -> bool {
    let name = key.rsplit(':').next().unwrap_or(key).to_lowercase();
    ["_authtoken", "_auth", "_password", "username"].contains(&name.as_str())
}

pub fn is_uv_choice(variable: &str) -> bool {
    UV_CHOICES.contains(&variable) || REQUIREMENT_FILES.contains(&variable)
}

pub fn is_uv_login(variable: &str) -> bool {
    variable.starts_with("UV_") && ["_USERNAME", "_PASSWORD", "_TOKEN"].iter().any(|end| variable.ends_with(end))
}

/// The web addresses in settings of any format.
pub fn addresses_in(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split([' ', '\n', '\r', '\t', '"', '\'', ',']);
    words.filter_map(|word| Some(&word[["http://", "https://"].iter().filter_map(|start| word.find(start)).min()?..]))
}

/// Each address's host, with its port if that is unusual.
pub fn hosts_in(text: &str) -> BTreeSet<String> {
    addresses_in(text).filter_map(hosts::of_address).collect()
}

/// Whether an installer could take the value of a setting for an address that is not among those in `own`.
///
/// It reads addresses as the installers do, to whom `HTTP:host` is one, and `http://own,@other` leads to `other`.
pub fn may_lead_beyond(value: &str, own: &str) -> bool {
    let origin = |address: &str| url::Url::parse(address).ok().map(|url| url.origin());
    let known: Vec<_> = addresses_in(own).filter_map(origin).collect();
    let readings = [value].into_iter().chain(value.split_whitespace()).chain(value.split(','));
    // uv's `NAME=ADDRESS` chooses the login by that name.
    let unnamed = readings
        .map(|text| text.split_once('=').filter(|(name, _)| !name.contains(':')).map_or(text, |(_, rest)| rest));
    unnamed.filter(|text| text.contains(':')).any(|text| origin(text).is_none_or(|origin| !known.contains(&origin)))
}

/// `text` without the names and passwords in its addresses.
pub fn without_logins(text: &str) -> String {
    addresses_in(text).fold(text.into(), |text, address| {
        let (scheme, rest) = address.split_once("://").unwrap_or_default();
        let login = rest.split('/').next().and_then(|authority| authority.rsplit_once('@'));
        login.map_or_else(
            || text.clone(),
            |(login, _)| text.replace(&format!("{scheme}://{login}@"), &format!("{scheme}://")),
        )
    })
}
