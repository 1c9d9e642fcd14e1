//! The requests that a client accepts from a server: roots, sampling and elicitation.

use serde::{Deserialize, Serialize};

use crate::{Json, Object, Revision};

/// The client capabilities that the gateway can inspect. It passes no others on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Capabilities(u8);

/// One kind of request that a server may send to a client.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Capability {
    Roots,
    Sampling,
    SamplingTools,
    Form,
    Url,
}

impl Capabilities {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(0b11111);

    /// Reads the `capabilities` that a client has declared.
    pub fn read(json: Json<'_>) -> Self {
        let (sampling, elicitation) = (json.get("sampling"), json.get("elicitation"));
        let url = elicitation.get("url").is_object();
        let declared = [
            (Capability::Roots, json.get("roots").is_object()),
            (Capability::Sampling, sampling.is_object()),
            (Capability::SamplingTools, sampling.get("tools").is_object()),
            // A bare `elicitation: {}` means forms.
            (Capability::Form, elicitation.get("form").is_object() || (elicitation.is_object() && !url)),
            (Capability::Url, url),
        ];
        declared.into_iter().filter(|(_, has)| *has).fold(Self::NONE, |all, (capability, _)| all.with(capability))
    }

    pub fn has(self, capability: Capability) -> bool {
        self.0 & 1 << capability as u8 != 0
    }

    #[must_use]
    pub fn with(self, capability: Capability) -> Self {
        Self(self.0 | 1 << capability as u8)
    }

    /// Writes the `capabilities` object that Toolweir sends to a server.
    pub fn declare(self, revision: Revision) -> String {
        let flag = |capability| if self.has(capability) { "{}" } else { "" };
        let mut object = Object::new();
        if self.has(Capability::Roots) {
            object = object.raw("roots", if revision.is_modern() { "{}" } else { r#"{"listChanged":true}"# });
        }
        if self.has(Capability::Sampling) || self.has(Capability::SamplingTools) {
            object = object.raw("sampling", Object::new().raw("tools", flag(Capability::SamplingTools)).finish());
        }
        let modes = Object::new().raw("form", flag(Capability::Form)).raw("url", flag(Capability::Url));
        object.unless_empty("elicitation", modes).finish()
    }
}

impl Capability {
    /// Returns what a client needs to answer a server's request, or `None` for an unknown method.
    pub fn needed_for(method: &str, params: Json<'_>) -> Option<Self> {
        match method {
            "roots/list" => Some(Self::Roots),
            "sampling/createMessage" if params.get("tools").is_present() => Some(Self::SamplingTools),
            "sampling/createMessage" => Some(Self::Sampling),
            "elicitation/create" if params.get("mode").is("url") => Some(Self::Url),
            "elicitation/create" => Some(Self::Form),
            _ => None,
        }
    }
}
