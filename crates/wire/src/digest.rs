//! SHA-256 digests of bytes, and of JSON values regardless of how they are spelled.

use std::fmt;
use std::str::FromStr;

use sha2::{Digest as _, Sha256};

use crate::{Json, Kind};

/// A SHA-256 digest. It is written as hexadecimal text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Default, serde::Serialize, serde::Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Digest(pub [u8; 32]);

impl Digest {
    /// Hashes a list of parts. Each is prefixed with its length, so that no two lists share a digest.
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            feed(&mut hasher, part);
        }
        Self(hasher.finalize().into())
    }

    /// Hashes a JSON value. Key order, escapes and white space make no difference.
    pub fn of_value(json: Json<'_>) -> Self {
        Self::of_canonical_form(json, SchemaPosition::Data)
    }

    /// Hashes a tool's definition like [`Self::of_value`], and also ignores the order of a schema's `required` list.
    pub fn of_definition(json: Json<'_>) -> Self {
        Self::of_canonical_form(json, SchemaPosition::Definition)
    }

    /// The first `digits` hexadecimal digits.
    pub fn short(&self, digits: usize) -> String {
        hex::encode(&self.0[..digits / 2])
    }

    fn of_canonical_form(json: Json<'_>, place: SchemaPosition) -> Self {
        let mut hasher = Sha256::new();
        feed_value(&mut hasher, json, place);
        Self(hasher.finalize().into())
    }
}

/// Where a value lies in a definition. `required` is a keyword only in a schema, and ordinary data elsewhere.
#[derive(Clone, Copy, PartialEq)]
enum SchemaPosition {
    Definition,
    Schema,
    SchemasByName,
    Required,
    Data,
}

impl SchemaPosition {
    fn under(self, key: &str) -> Self {
        match (self, key) {
            (Self::Definition, "inputSchema" | "outputSchema") | (Self::SchemasByName, _) => Self::Schema,
            (Self::Schema, "required") => Self::Required,
            (Self::Schema, "const" | "default" | "enum" | "examples") => Self::Data,
            (Self::Schema, "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions") => {
                Self::SchemasByName
            }
            (Self::Schema, _) => Self::Schema,
            _ => Self::Data,
        }
    }
}

fn feed_value(hasher: &mut Sha256, json: Json<'_>, place: SchemaPosition) {
    hasher.update([json.kind() as u8]);
    match json.kind() {
        Kind::Object => {
            let mut members: Vec<_> = json.members().filter_map(|(key, value)| Some((key.as_str()?, value))).collect();
            members.sort_unstable_by(|left, right| left.0.cmp(&right.0));
            hasher.update((members.len() as u64).to_le_bytes());
            for (key, value) in members {
                feed(hasher, key.as_bytes());
                feed_value(hasher, value, place.under(&key));
            }
        }
        Kind::Array => {
            let mut items: Vec<_> = json.items().collect();
            if place == SchemaPosition::Required {
                items.sort_by_cached_key(|item| item.as_str());
            }
            hasher.update((items.len() as u64).to_le_bytes());
            for item in items {
                feed_value(hasher, item, place);
            }
        }
        Kind::String => feed(hasher, json.as_str().unwrap_or_default().as_bytes()),
        // Python writes 1.0 where JavaScript writes 1.
        _ => feed(hasher, json.raw().strip_suffix(".0").unwrap_or(json.raw()).as_bytes()),
    }
}

fn feed(hasher: &mut Sha256, bytes: &[u8]) {
    hasher.update((bytes.len() as u64).to_le_bytes());
    hasher.update(bytes);
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut digits = [0; 64];
        hex::encode_to_slice(self.0, &mut digits).map_err(|_| fmt::Error)?;
        formatter.write_str(str::from_utf8(&digits).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for Digest {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl TryFrom<String> for Digest {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}
