//! SHA-256 digests, and the digest of what a JSON value means.

use std::fmt;
use std::str::FromStr;

use sha2::{Digest as _, Sha256};

use crate::{Json, Kind};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Default, serde::Serialize, serde::Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Digest(pub [u8; 32]);

impl Digest {
    /// Each part is prefixed with its length, so that no two lists share a digest.
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut hasher = Sha256::new();
        parts.iter().for_each(|part| feed(&mut hasher, part));
        Self(hasher.finalize().into())
    }

    /// The same for two values that differ only in key order, escapes and white space.
    pub fn of_value(json: Json<'_>) -> Self {
        Self::canonical(json, Place::Data)
    }

    /// Like `of_value`, and the order of a schema's `required` list means nothing either.
    pub fn of_definition(json: Json<'_>) -> Self {
        Self::canonical(json, Place::Definition)
    }

    /// The first `digits` hexadecimal digits.
    pub fn short(&self, digits: usize) -> String {
        hex::encode(&self.0[..digits / 2])
    }

    fn canonical(json: Json<'_>, place: Place) -> Self {
        let mut hasher = Sha256::new();
        feed_value(&mut hasher, json, place);
        Self(hasher.finalize().into())
    }
}

/// Where a value stands, since `required` is a keyword only in a schema.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Definition,
    Schema,
    SchemasByName,
    Required,
    Data,
}

impl Place {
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

fn feed_value(hasher: &mut Sha256, json: Json<'_>, place: Place) {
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
            if place == Place::Required {
                items.sort_by_cached_key(|item| item.as_str());
            }
            hasher.update((items.len() as u64).to_le_bytes());
            items.into_iter().for_each(|item| feed_value(hasher, item, place));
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
