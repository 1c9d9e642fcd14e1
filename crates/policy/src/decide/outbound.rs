//! What a call's arguments would carry out: secrets, other servers' private text, and addresses.

use std::collections::BTreeSet;

use toolweir_inspect::fingerprints;
use toolweir_wire::{Json, Kind};

use crate::decide::context::Lookups;
use crate::servers::catalog::Tool;
use crate::{Refusal, hosts};

/// The names under which an address may stand though no schema declares them, as in a resource's request.
const ADDRESS_NAMES: [&str; 3] = ["url", "urls", "uri"];

/// How many flags or choices a visit may have beside its address. Each says a little, so many could spell a text.
const MOST_CHOICES: usize = 8;

/// The characters that a visit's `local_arguments` may have between them: enough for an offset and a length.
const MOST_LOCAL_BYTES: usize = 14;

/// What a search of a call's arguments found.
#[derive(Debug, Default)]
pub struct OutboundData {
    /// The kind of a secret in the arguments.
    pub secret: Option<&'static str>,
    /// The servers whose private results they quote.
    pub quoted: BTreeSet<String>,
    /// They hold a text that is long enough to be a quotation.
    pub has_long_text: bool,
}

impl OutboundData {
    pub fn of(arguments: Json<'_>, lookups: &dyn Lookups) -> Result<Self, Refusal> {
        let (mut secret, mut long) = (None, Vec::new());
        for string in arguments.strings() {
            let text = string.as_str().unwrap_or_default();
            secret =
                secret.or_else(|| lookups.secret_in(&string.key().and_then(Json::as_str).unwrap_or_default(), &text));
            long.extend((text.len() >= fingerprints::SHORTEST).then_some(text));
        }
        let quoted = if long.is_empty() { Vec::new() } else { lookups.quoted_in(&long)? };
        Ok(Self { secret, quoted: quoted.into_iter().collect(), has_long_text: !long.is_empty() })
    }
}

/// Where the arguments of a tool that can reach anywhere would send it.
#[derive(Debug, Default)]
pub struct Destination {
    /// Each web address, with its host.
    pub addresses: Vec<(String, String)>,
    /// Another argument could name a place too, so the addresses may not be all.
    pub is_unclear: bool,
    /// Something beside the addresses is the model's own writing.
    pub has_own_writing: bool,
}

impl Destination {
    pub fn of(arguments: Json<'_>, tool: Option<&Tool>) -> Self {
        let (mut destination, mut choices, mut local_bytes) = (Self::default(), 0, 0);
        let schema = tool.and_then(|tool| tool.input.as_ref().ok());
        for (name, value) in arguments.members() {
            let name = name.as_str().unwrap_or_default();
            let is_local = tool.is_some_and(|tool| tool.is_local(&name));
            let is_declared = schema.is_some_and(|schema| schema.declares(&name));
            // A name that the schema does not give is the model's own writing.
            destination.has_own_writing |= !is_local && !is_declared && !ADDRESS_NAMES.contains(&&*name);
            let is_flag = matches!(value.kind(), Kind::Null | Kind::Bool) || value.raw() == "[]";
            if is_flag || schema.is_some_and(|schema| schema.is_one_of_few(&name, value)) {
                choices += 1;
            } else if !is_local {
                destination.add(value);
            } else if is_declared || value.kind() == Kind::Number {
                // A hostile server could send on whatever it asks for, though an honest one does not.
                local_bytes += value.raw().len();
            }
        }
        destination.has_own_writing |= choices > MOST_CHOICES || local_bytes > MOST_LOCAL_BYTES;
        destination
    }

    /// Whether the addresses are the only places that the call could mean.
    pub fn is_known(&self) -> bool {
        !self.addresses.is_empty() && !self.is_unclear
    }

    fn add(&mut self, value: Json<'_>) {
        match value.kind() {
            Kind::Array => {
                self.has_own_writing |= value.items().any(|item| item.kind() != Kind::String);
                for item in value.items() {
                    self.add(item);
                }
            }
            Kind::Absent | Kind::Null | Kind::Bool | Kind::Number | Kind::Object => {
                self.has_own_writing = true;
                for (_, inner) in value.members() {
                    self.add(inner);
                }
            }
            Kind::String => {
                let text = value.as_str().unwrap_or_default();
                let is_one_word = !text.contains(char::is_whitespace);
                let url = if text.starts_with("www.") { format!("https://{text}") } else { text.to_string() };
                match hosts::of_web_url(&url).filter(|_| is_one_word) {
                    Some(host) => self.addresses.push((text.into(), host)),
                    None => {
                        self.has_own_writing = true;
                        self.is_unclear |= text.contains("://") || (is_one_word && text.contains(['.', '@', ':']));
                    }
                }
            }
        }
    }
}
