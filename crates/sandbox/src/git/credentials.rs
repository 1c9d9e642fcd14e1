//! Tells which git settings hold a credential or lead to one.

use toolweir_inspect::secrets::{Scanner, is_secret_name};

use super::config::ConfigEntry;

pub enum Sensitivity {
    Plain,
    /// It signs in, with a credential that is kept elsewhere.
    SignsIn,
    /// The same, and this file holds the credential.
    NamesFile(String),
    HoldsCredential,
}

pub fn of(entry: &ConfigEntry) -> Sensitivity {
    let value = entry.text();
    let mut texts = [value, entry.subsection.as_deref().unwrap_or_default()].into_iter();
    let is_switch = ["", "true", "false", "yes", "no", "on", "off", "0", "1"].contains(&value);
    match entry.key() {
        _ if texts.any(holds_credential) => Sensitivity::HoldsCredential,
        ("credential", "helper") if value.starts_with("store") => {
            let file = value.split_once("--file").map(|(_, file)| file.trim_matches(['=', ' ', '"', '\'']));
            file.map_or(Sensitivity::SignsIn, |file| Sensitivity::NamesFile(file.into()))
        }
        ("credential", _) | ("core", "askpass") => Sensitivity::SignsIn,
        ("http", "cookiefile" | "sslkey" | "sslcert" | "proxysslkey" | "proxysslcert") => {
            Sensitivity::NamesFile(value.into())
        }
        ("user", "signingkey") => Sensitivity::Plain,
        (_, name) if !is_switch && names_credential(name) => Sensitivity::HoldsCredential,
        _ => Sensitivity::Plain,
    }
}

/// Whether a setting's name is a credential's. Git's names have no separators, as in `smtppass` and `oauthtoken`.
fn names_credential(name: &str) -> bool {
    is_secret_name(name)
        || ["extraheader", "pass", "pwd", "key", "auth", "credential", "credentials"]
            .iter()
            .any(|end| name.ends_with(end))
        || ["pat", "session"].contains(&name)
}

/// Whether a text has a token's shape, a login in an address, or a value under a credential's name.
fn holds_credential(text: &str) -> bool {
    let has_login = text.split("://").enumerate().skip(1).any(|(position, rest)| {
        let login = rest.split(['/', ' ']).next().and_then(|authority| authority.rsplit_once('@'));
        // Over HTTP a token often stands in for the user's name. Over SSH the name is `git`.
        let is_ssh = text.split("://").nth(position - 1).is_some_and(|scheme| scheme.ends_with("ssh"));
        login.is_some_and(|(login, _)| login.contains(':') || !is_ssh)
    });
    let is_bare_login =
        !text.contains([' ', '/']) && text.split_once('@').is_some_and(|(login, _)| login.contains(':'));
    let words: Vec<_> =
        text.split([' ', '\t', '\n', ';', '&', '?', '"', '\'']).filter(|word| !word.is_empty()).collect();
    let flags = words.windows(2).filter(|pair| pair[0].starts_with("--") || pair[0].ends_with(':'));
    let mut assignments =
        words.iter().filter_map(|word| word.split_once('=')).chain(flags.map(|pair| (pair[0], pair[1])));
    let has_login_option = words.windows(2).any(|pair| match pair[0] {
        "-u" | "--user" => pair[1].contains(':') && text.contains("curl"),
        program => program.ends_with("sshpass") && pair[1].starts_with("-p"),
    });
    has_login
        || is_bare_login
        || has_login_option
        || assignments.any(|(name, value)| {
            is_secret_name(name.trim_end_matches(':')) && !value.is_empty() && !value.starts_with(['$', '-'])
        })
        || !Scanner::default().find(text).is_empty()
}
