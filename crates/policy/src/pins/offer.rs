//! What a running server says of itself right now.

use indexmap::IndexMap;
use toolweir_wire::{Capabilities, Capability, Digest, Json, Revision};

use crate::pins::lock::{Definition, Feature, ListKind, Pins};

#[derive(Debug, Clone)]
pub struct Offer {
    pub revision: Revision,
    /// What the server was told that its client can do.
    pub client: Capabilities,
    pub features: Vec<Feature>,
    pub identity: Option<Definition>,
    pub instructions: Option<Definition>,
    /// The lists, in the order of `ListKind`. One that failed says nothing about whether its pins still hold.
    pub lists: [Result<Listing, ListFailure>; 3],
}

impl Offer {
    /// What a server offers if nothing has changed.
    pub fn as_pinned(pins: &Pins) -> Self {
        let listing = |kind| {
            pins.list(kind).iter().map(|(name, pin)| (name.clone(), Offered::new(pin.definition.clone()))).collect()
        };
        Self {
            revision: Revision::MODERN,
            client: Capabilities::ALL,
            features: pins.features.clone(),
            identity: pins.identity.clone(),
            instructions: pins.instructions.clone(),
            lists: ListKind::ALL.map(|kind| Ok(Listing(listing(kind)))),
        }
    }

    pub fn list(&self, kind: ListKind) -> Result<&Listing, &ListFailure> {
        self.lists[kind as usize].as_ref()
    }
}

/// The server did not deliver one of its lists. The words say what it did instead, and are only ever shown.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct ListFailure(pub String);

/// One of a server's lists, by name.
#[derive(Debug, Clone, Default)]
pub struct Listing(pub IndexMap<String, Offered>);

#[derive(Debug, Clone)]
pub struct Offered {
    pub definition: Definition,
    /// Another definition came under the same name, so nobody can tell which one a call would reach.
    pub is_ambiguous: bool,
    /// The client capability without which the server does not offer it. Review finds it by listing as several clients.
    pub needs: Option<Capability>,
    /// The digests of the other wordings that the server gave during one review.
    pub also: Vec<Digest>,
}

impl Offered {
    fn new(definition: Definition) -> Self {
        Self { definition, is_ambiguous: false, needs: None, also: Vec::new() }
    }
}

impl Listing {
    /// The keys that clients act on. A second key that differs only by case could show a model other text than review showed.
    const KEYS: [&str; 6] = ["name", "uriTemplate", "description", "inputSchema", "outputSchema", "annotations"];

    /// Adds one page. Pages may overlap, so a repeat of the same definition is harmless.
    pub fn extend(&mut self, kind: ListKind, page: Json<'_>) {
        for item in page.items() {
            let Some(name) = item.get(kind.identifier()).as_str() else { continue };
            let definition = Definition::new(item.raw());
            let is_ambiguous = item.lookalike_key(&Self::KEYS).is_some();
            let first = Offered { is_ambiguous, ..Offered::new(definition.clone()) };
            self.0
                .entry(name.into())
                .and_modify(|known| known.is_ambiguous |= known.definition != definition)
                .or_insert(first);
        }
    }
}
