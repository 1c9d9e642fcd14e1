//! What the user approves before a server is first contacted: its command or URL, variables and grants.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolweir_inspect::secrets::{self, Scanner};
use toolweir_wire::Digest;

use crate::config::ServerConfig;

/// Settings under their dotted names, with variables unexpanded and no secret in them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Launch(pub BTreeMap<String, Value>);

/// A setting that needs review, with its approved and its present value.
#[derive(Debug)]
pub struct Difference<'a> {
    pub field: &'a str,
    pub approved: Option<&'a Value>,
    pub now: Option<&'a Value>,
}

impl Launch {
    pub fn of(server: &ServerConfig) -> Self {
        let flags = std::iter::once("").chain(server.args.iter().map(String::as_str));
        let args: Vec<_> = flags.zip(&server.args).map(|(flag, arg)| conceal_argument(flag, arg)).collect();
        let grants = &server.sandbox;
        let mut fields = BTreeMap::from(
            [
                ("command", json!(server.command)),
                ("args", json!(args)),
                ("cwd", json!(server.cwd)),
                ("url", json!(server.url.as_deref().map(|url| conceal("", url)))),
                ("forward_meta", json!(server.forward_meta)),
                ("forward_roots", json!(server.forward_roots)),
                ("danger_unpinned", json!(server.danger_unpinned)),
                ("sandbox.read", json!(grants.read)),
                ("sandbox.write", json!(grants.write)),
                ("sandbox.net", json!(grants.net)),
                ("sandbox.lasting_home", json!(grants.lasting_home)),
                ("sandbox.unix_sockets", json!(grants.unix_sockets)),
                ("sandbox.memory_mb", json!(grants.memory_mb)),
                ("sandbox.processes", json!(grants.processes)),
                ("install_scripts", json!(server.install_scripts)),
                ("profile", json!(server.builtin.as_ref().map(|profile| profile.name))),
                ("sandbox.danger_unconfined", json!(grants.danger_unconfined)),
            ]
            .map(|(field, value)| (field.to_owned(), value)),
        );
        fields.retain(|_, value| ![Value::Null, json!(false), json!([])].contains(value));
        for (table, entries) in [("env", &server.env), ("headers", &server.headers)] {
            fields.extend(entries.iter().map(|(name, value)| (format!("{table}.{name}"), json!(conceal(name, value)))));
        }
        fields.extend(server.secrets.iter().map(|(name, secret)| (format!("secrets.{name}"), json!(secret))));
        Self(fields)
    }

    /// The command line or the address, for people.
    pub fn line(&self) -> String {
        let parts = ["command", "args", "url"].into_iter().filter_map(|field| self.0.get(field));
        let words = parts.flat_map(|part| part.as_array().map_or(std::slice::from_ref(part), Vec::as_slice));
        words.filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
    }

    /// The fields in which the config spells a secret out.
    pub fn plain_secrets(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, value)| value.to_string().contains("<secret ")).map(|(field, _)| field.as_str())
    }

    /// How this differs from `approved`. A narrower grant is no difference.
    pub fn beyond<'a>(&'a self, approved: &'a Self) -> Vec<Difference<'a>> {
        let fields: BTreeSet<_> = self.0.keys().chain(approved.0.keys()).collect();
        let differences = fields.into_iter().map(|field| Difference {
            field,
            approved: approved.0.get(field),
            now: self.0.get(field),
        });
        differences.filter(|difference| difference.approved != difference.now && !difference.narrows()).collect()
    }
}

impl Difference<'_> {
    fn narrows(&self) -> bool {
        let is_permission = self.field.starts_with("sandbox.")
            || ["danger_unpinned", "forward_meta", "forward_roots"].contains(&self.field);
        is_permission
            && match (self.approved, self.now) {
                // Without a limit of its own a server gets the default, which may be more.
                (Some(approved), None) => !approved.is_number(),
                (Some(Value::Array(approved)), Some(Value::Array(now))) => {
                    now.iter().all(|grant| approved.contains(grant))
                }
                _ => false,
            }
    }
}

/// Covers `--token VALUE` and `--token=VALUE`.
fn conceal_argument(previous: &str, argument: &str) -> String {
    match argument.split_once('=') {
        Some((flag, value)) if !flag.contains('/') => format!("{flag}={}", conceal(flag, value)),
        _ if previous.starts_with('-') && !previous.contains('=') => conceal(previous, argument),
        _ => conceal("", argument),
    }
}

/// Replaces each literal secret by a few digits of its digest: enough to notice a change, too few to recover it.
fn conceal(name: &str, value: &str) -> String {
    let stand_in = |secret: &str| format!("<secret {}>", Digest::of(&[secret.as_bytes()]).short(6));
    if is_plain_secret(name, value) {
        return stand_in(value);
    }
    // The scanner passes over weak passwords, which in a config are real all the same.
    let password = url::Url::parse(value).ok().and_then(|url| url.password().map(|password| format!(":{password}@")));
    let value = match password.filter(|password| !password.contains("%7B")) {
        Some(password) => value.replacen(&password, &format!(":{}@", stand_in(&password)), 1),
        None => value.to_owned(),
    };
    let found = Scanner::default().find(&value);
    secrets::splice(&value, found.into_iter().map(|secret| (secret.span.clone(), stand_in(&value[secret.span])))).into()
}

/// Whether a variable, header or flag has a credential's name, and a value that is spelled out.
pub fn is_plain_secret(name: &str, value: &str) -> bool {
    secrets::is_secret_name(name) && !value.is_empty() && !value.contains("${")
}

/// Fills in `${NAME}` and `${NAME:-default}`; `$${` is a literal `${`. The error is the name of an unset variable.
pub fn expand(text: &str, lookup: impl Fn(&str) -> Option<String>) -> Result<String, String> {
    let (mut out, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        out.push_str(before);
        match after.split_once('}').filter(|_| !before.ends_with('$')) {
            Some((reference, tail)) => {
                let (name, default) =
                    reference.split_once(":-").map_or((reference, None), |(name, default)| (name, Some(default)));
                let value = lookup(name).filter(|value| !value.is_empty() || default.is_none());
                out.push_str(value.as_deref().or(default).ok_or(name)?);
                rest = tail;
            }
            None => {
                out.push_str(if before.ends_with('$') { "{" } else { "${" });
                rest = after;
            }
        }
    }
    Ok(out + rest)
}
