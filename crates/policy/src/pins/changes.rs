//! Compares what a server offers with its pins.

use crate::config::{OnChange, ServerConfig};
use crate::pins::lock::{Definition, ListKind, Pin, Pins};
use crate::pins::offer::{Offer, Offered};

/// One difference between what was approved and what is offered. Where a variant has both, the approved one is first.
#[derive(Debug, Clone)]
pub enum Change<'a> {
    Identity(Option<&'a Definition>, Option<&'a Definition>),
    Instructions(Option<&'a Definition>, Option<&'a Definition>),
    New(ListKind, &'a str, &'a Offered),
    Changed(ListKind, &'a str, &'a Pin, &'a Offered),
    Removed(ListKind, &'a str),
    /// The server gives two definitions under one name.
    Ambiguous(ListKind, &'a str),
}

/// Lists every difference, even those that `keep-pinned` lets pass.
pub fn changes<'a>(pins: &'a Pins, offer: &'a Offer) -> Vec<Change<'a>> {
    let mut changes = Vec::new();
    if pins.identity != offer.identity {
        changes.push(Change::Identity(pins.identity.as_ref(), offer.identity.as_ref()));
    }
    let is_as_stored = pins.stored_instructions.is_some() && pins.stored_instructions == offer.instructions;
    if pins.instructions != offer.instructions && !is_as_stored {
        changes.push(Change::Instructions(pins.instructions.as_ref(), offer.instructions.as_ref()));
    }
    for kind in ListKind::ALL {
        let (pinned, Ok(listing)) = (pins.list(kind), offer.list(kind)) else { continue };
        changes.extend(listing.0.iter().filter_map(|(name, offered)| match pinned.get(name) {
            _ if offered.is_ambiguous => Some(Change::Ambiguous(kind, name)),
            None => Some(Change::New(kind, name, offered)),
            Some(pin) => (!pin.covers(&offered.definition)).then_some(Change::Changed(kind, name, pin, offered)),
        }));
        let expected = pinned.iter().filter(|(_, pin)| pin.needs.is_none_or(|needs| offer.client.has(needs)));
        changes.extend(
            expected.filter(|(name, _)| !listing.0.contains_key(*name)).map(|(name, _)| Change::Removed(kind, name)),
        );
    }
    changes
}

impl Change<'_> {
    /// The subject and the text of the queue's entry for this change, if it gets one. They name only what was approved,
    /// since a new item's name is unreviewed text.
    pub fn notice(&self, pins: &Pins) -> Option<(&str, String)> {
        Some(match self {
            Self::Identity(..) => return None,
            Self::Instructions(..) => {
                ("", "The server changed its instructions for the model. The model reads the ones that you approved until you review the change.".into())
            }
            Self::New(kind, ..) => {
                ("", format!("The server offers a new {}, which is hidden from the model until you review it.", kind.noun()))
            }
            Self::Ambiguous(kind, name) if !pins.list(*kind).contains_key(*name) => return None,
            Self::Changed(kind, name, ..) | Self::Ambiguous(kind, name) => {
                (name, format!("The definition of the {} `{name}` changed after you approved it. Calls to it are refused until you review the change.", kind.noun()))
            }
            Self::Removed(kind, name) => (name, format!("The server no longer offers the {} `{name}`.", kind.noun())),
        })
    }

    /// Whether the user has said that this may vary while the model keeps reading the approved text.
    pub fn is_tolerated(&self, server: &ServerConfig) -> bool {
        match self {
            Self::Changed(kind, name, pin, _) => keeps_pinned(server, *kind, name, pin),
            Self::Identity(..) | Self::Instructions(..) => server.on_change == Some(OnChange::KeepPinned),
            _ => false,
        }
    }
}

/// Whether calls may go on after this item has changed. The tool's setting outranks the server's, and that the lock's.
pub(crate) fn keeps_pinned(server: &ServerConfig, kind: ListKind, name: &str, pin: &Pin) -> bool {
    let of_tool =
        server.tool_settings(name).find_map(|settings| settings.on_change).filter(|_| kind == ListKind::Tools);
    of_tool.or(server.on_change).or(pin.on_change) == Some(OnChange::KeepPinned)
}
