//! `toolweir.lock`: everything that the user has approved.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
use serde_json::value::RawValue;
use toolweir_inspect::hidden;
use toolweir_wire::{Capability, Digest, Doc, Json};

use crate::class::Class;
use crate::config::OnChange;
use crate::pins::launch::Launch;
use crate::pins::package::PackagePin;

const VERSION: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    version: u32,
    pub servers: IndexMap<String, Rc<Pins>>,
}

impl Default for Lock {
    fn default() -> Self {
        Self { version: VERSION, servers: IndexMap::new() }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum LockError {
    #[error("it has format version {0}, and this Toolweir reads version {VERSION}. Upgrade Toolweir")]
    Version(u32),
    #[error("{0}. Restore it from version control, or delete it and run `toolweir review`")]
    Broken(serde_json::Error),
}

impl Lock {
    pub fn parse(text: &str) -> Result<Self, LockError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let text = text.trim_start_matches('\u{feff}');
        match serde_json::from_str::<Self>(text) {
            Ok(lock) if lock.version == VERSION => Ok(lock),
            Ok(lock) => Err(LockError::Version(lock.version)),
            Err(error) => Err(match serde_json::from_str(text) {
                Ok(Versioned { version }) if version != VERSION => LockError::Version(version),
                _ => LockError::Broken(error),
            }),
        }
    }

    pub fn to_text(&self) -> String {
        let compact = serde_json::to_string(self).expect("a lock has only string keys and checked JSON");
        // A definition at the nesting limit is deeper than that inside a lock, and then stays on one line.
        let text = Doc::parse(compact.as_str()).map_or(compact, |doc| doc.root().pretty());
        hidden::visible_json(&text).into_owned() + "\n"
    }
}

/// What was approved of one server.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pins {
    pub launch: Launch,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package: Option<PackagePin>,
    /// The digest of a local script under `any`, or of a local binary under each platform.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub program: BTreeMap<String, Digest>,
    /// The revision that the server spoke at review. It only says which opening to try first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// The working directory that its texts name, if they name it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub directory: Option<String>,
    pub features: Vec<Feature>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<Definition>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<Definition>,
    /// The instructions as the lock has them, once they have followed the server to another directory.
    #[serde(skip)]
    pub stored_instructions: Option<Definition>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub tools: IndexMap<String, Pin>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub prompts: IndexMap<String, Pin>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub templates: IndexMap<String, Pin>,
}

impl Pins {
    pub fn list(&self, kind: ListKind) -> &IndexMap<String, Pin> {
        match kind {
            ListKind::Tools => &self.tools,
            ListKind::Prompts => &self.prompts,
            ListKind::Templates => &self.templates,
        }
    }

    pub fn list_mut(&mut self, kind: ListKind) -> &mut IndexMap<String, Pin> {
        match kind {
            ListKind::Tools => &mut self.tools,
            ListKind::Prompts => &mut self.prompts,
            ListKind::Templates => &mut self.templates,
        }
    }
}

/// One approved tool, prompt or resource template.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class: Option<Class>,
    /// The server offers it only to clients that have this capability.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needs: Option<Capability>,
    /// The digests of other wordings that the server gave other clients at review. No model reads those.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_change: Option<OnChange>,
    pub definition: Definition,
}

impl Pin {
    pub fn new(definition: Definition) -> Self {
        Self { class: None, needs: None, also: Vec::new(), on_change: None, definition }
    }

    /// Whether `offered` is the approved definition, in any wording that review saw.
    pub fn covers(&self, offered: &Definition) -> bool {
        self.definition == *offered || self.also.contains(&offered.digest())
    }
}

/// JSON that a server wrote, kept whole. Two are equal when they mean the same.
#[derive(Debug, Clone)]
pub struct Definition(Rc<Stored>);

/// A definition's text. Most are only ever listed, so the index and the digest are made on demand.
#[derive(Debug)]
struct Stored {
    text: String,
    doc: OnceCell<Option<Doc>>,
    digest: OnceCell<Digest>,
}

impl Definition {
    /// `json` is valid JSON text.
    pub fn new(json: &str) -> Self {
        Self(Rc::new(Stored { text: toolweir_wire::compact(json), doc: OnceCell::new(), digest: OnceCell::new() }))
    }

    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// The parsed definition. It is absent if someone has edited a duplicate key into the lock, and then nothing matches it.
    pub fn json(&self) -> Json<'_> {
        self.0.doc.get_or_init(|| Doc::parse(self.text()).ok()).as_ref().map_or(Json::ABSENT, Doc::root)
    }

    pub fn digest(&self) -> Digest {
        *self.0.digest.get_or_init(|| Digest::of_definition(self.json()))
    }
}

impl PartialEq for Definition {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text() || self.digest() == other.digest()
    }
}

impl Serialize for Definition {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(self.text()).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Definition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::new(<&RawValue>::deserialize(deserializer)?.get()))
    }
}

/// The three lists that are pinned.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ListKind {
    Tools,
    Prompts,
    Templates,
}

impl ListKind {
    pub const ALL: [Self; 3] = [Self::Tools, Self::Prompts, Self::Templates];

    pub fn method(self) -> &'static str {
        ["tools/list", "prompts/list", "resources/templates/list"][self as usize]
    }

    /// The key of the list in a result.
    pub fn key(self) -> &'static str {
        ["tools", "prompts", "resourceTemplates"][self as usize]
    }

    /// The key that tells one item from another.
    pub fn identifier(self) -> &'static str {
        ["name", "name", "uriTemplate"][self as usize]
    }

    pub fn noun(self) -> &'static str {
        ["tool", "prompt", "resource template"][self as usize]
    }

    pub fn feature(self) -> Feature {
        [Feature::Tools, Feature::Prompts, Feature::Resources][self as usize]
    }
}

/// The server capabilities that the gateway can inspect. It passes no others on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Feature {
    Tools,
    Prompts,
    Resources,
    Subscribe,
    Completions,
    Logging,
}

impl Feature {
    pub fn read(capabilities: Json<'_>) -> Vec<Self> {
        let declared = [
            (Self::Tools, capabilities.get("tools").is_object()),
            (Self::Prompts, capabilities.get("prompts").is_object()),
            (Self::Resources, capabilities.get("resources").is_object()),
            (Self::Subscribe, capabilities.get("resources").get("subscribe").is_true()),
            (Self::Completions, capabilities.get("completions").is_object()),
            (Self::Logging, capabilities.get("logging").is_object()),
        ];
        declared.into_iter().filter(|(_, has)| *has).map(|(feature, _)| feature).collect()
    }
}
