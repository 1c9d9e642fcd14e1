//! What the user approves before a server is first contacted: its command or URL, variables and grants.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config::ServerConfig;
use crate::config::credentials;
use crate::pins::concealed::{self, conceal, for_search, stands_for};

type Fields = BTreeMap<String, Value>;

/// A server's settings under their dotted names, with variables unexpanded and no secret in them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Fields", into = "Fields")]
pub struct Launch(pub Fields, Plain);

/// The fields that hold a secret, as they were written. They serve only to compare, and are never stored or shown.
#[derive(Clone, Default, PartialEq)]
struct Plain(Fields);

impl std::fmt::Debug for Plain {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_set().entries(self.0.keys()).finish()
    }
}

/// A lock is read through this too, since it may spell out what was not known as a secret when it was written.
impl From<Fields> for Launch {
    fn from(mut fields: Fields) -> Self {
        let mut plain = Fields::new();
        for (field, value) in &mut fields {
            if let Some(concealed) = concealed_value(field, value).filter(|concealed| concealed != value) {
                plain.insert(field.clone(), std::mem::replace(value, concealed));
            }
        }
        Self(fields, Plain(plain))
    }
}

impl From<Launch> for Fields {
    fn from(launch: Launch) -> Self {
        launch.0
    }
}

/// A setting that needs review, with its approved and its present value.
#[derive(Debug)]
pub struct Difference<'a> {
    pub field: &'a str,
    pub approved: Option<&'a Value>,
    pub now: Option<&'a Value>,
}

impl Launch {
    pub fn of(server: &ServerConfig) -> Self {
        let grants = &server.sandbox;
        let mut fields = BTreeMap::from(
            [
                ("command", json!(server.command)),
                ("args", json!(server.args)),
                ("cwd", json!(server.cwd)),
                ("url", json!(server.url)),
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
                ("profile", json!(server.builtin.as_ref().map(|profile| &profile.name))),
                ("sandbox.danger_unconfined", json!(grants.danger_unconfined)),
            ]
            .map(|(field, value)| (field.to_owned(), value)),
        );
        fields.retain(|_, value| ![Value::Null, json!(false), json!([])].contains(value));
        for (table, entries) in [("env", &server.env), ("headers", &server.headers)] {
            fields.extend(entries.iter().map(|(name, value)| (format!("{table}.{name}"), json!(value))));
        }
        fields.extend(server.secrets.iter().map(|(name, secret)| (format!("secrets.{name}"), json!(secret))));
        // Client credentials are sent with nobody watching, so where they go is approved like a header.
        if let Value::Object(oauth) = json!(server.oauth.client_credentials.then_some(&server.oauth)) {
            let set = oauth.into_iter().filter(|(_, value)| !value.is_null());
            fields.extend(set.map(|(key, value)| (format!("oauth.{key}"), value)));
        }
        // The file can change while the config does not, so all that it says is approved with the launch.
        let own_file = server.builtin.iter().flat_map(|profile| profile.own_file.iter().flatten());
        fields.extend(own_file.map(|(key, value)| (format!("profile_file.{key}"), value.clone())));
        fields.into()
    }

    /// The command line or the address, for people.
    pub fn line(&self) -> String {
        let parts = ["command", "args", "url"].into_iter().filter_map(|field| self.0.get(field));
        let words = parts.flat_map(|part| part.as_array().map_or(std::slice::from_ref(part), Vec::as_slice));
        words.filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
    }

    /// The fields in which the config spells a secret out.
    pub fn plain_secrets(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter(|(_, value)| value.to_string().contains(concealed::OPENING))
            .map(|(field, _)| field.as_str())
    }

    /// The settings in which this goes beyond `approved`. To take a path or a host away needs no review.
    pub fn beyond<'a>(&'a self, approved: &'a Self) -> Vec<Difference<'a>> {
        let fields: BTreeSet<_> = self.0.keys().chain(approved.0.keys()).collect();
        let differences = fields.into_iter().map(|field| Difference {
            field,
            approved: approved.0.get(field),
            now: self.0.get(field),
        });
        let is_same = |Difference { field, approved, now }: &Difference<'_>| {
            let plain = self.1.0.get(*field).or(*now);
            approved == now || approved.zip(plain).is_some_and(|(approved, plain)| is_form_of(approved, plain))
        };
        differences.filter(|difference| !is_same(difference) && !difference.narrows()).collect()
    }
}

impl Difference<'_> {
    /// Whether the setting now allows less than was approved.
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

/// `value` with its secrets concealed, or `None` for a field that cannot hold one.
fn concealed_value(field: &str, value: &Value) -> Option<Value> {
    let name = match field.split_once('.').unwrap_or((field, "")) {
        ("env" | "headers" | "url", name) | ("oauth", name @ "client_secret") => name,
        ("args", _) => {
            let arguments: Vec<_> = value.as_array()?.iter().map(Value::as_str).collect::<Option<_>>()?;
            let searched: Vec<_> = arguments.iter().map(|argument| for_search(argument)).collect();
            let found = arguments.iter().zip(credentials::in_arguments(&searched));
            return Some(found.map(|(argument, secrets)| conceal(argument, secrets)).collect());
        }
        _ => return None,
    };
    let text = value.as_str()?;
    Some(conceal(text, credentials::in_value(name, &for_search(text))).into())
}

/// Whether `approved` is `plain` with any of its parts concealed.
fn is_form_of(approved: &Value, plain: &Value) -> bool {
    match (approved, plain) {
        (Value::String(approved), Value::String(plain)) => stands_for(approved, plain),
        (Value::Array(approved), Value::Array(plain)) => {
            approved.len() == plain.len() && approved.iter().zip(plain).all(|(one, other)| is_form_of(one, other))
        }
        _ => false,
    }
}
