//! The five revisions of the protocol.

use crate::{Fault, Object, array, code, quote};

/// A revision of MCP, ordered by age. The first four open with a handshake, and the last has none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Revision {
    V2024_11_05,
    V2025_03_26,
    V2025_06_18,
    V2025_11_25,
    V2026_07_28,
}

impl Revision {
    pub const ALL: [Self; 5] =
        [Self::V2026_07_28, Self::V2025_11_25, Self::V2025_06_18, Self::V2025_03_26, Self::V2024_11_05];
    pub const MODERN: Self = Self::V2026_07_28;
    pub const NEWEST_LEGACY: Self = Self::V2025_11_25;

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|revision| revision.as_str() == text)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::V2024_11_05 => "2024-11-05",
            Self::V2025_03_26 => "2025-03-26",
            Self::V2025_06_18 => "2025-06-18",
            Self::V2025_11_25 => "2025-11-25",
            Self::V2026_07_28 => "2026-07-28",
        }
    }

    pub fn is_modern(self) -> bool {
        self >= Self::MODERN
    }

    /// Chooses the revision with which to answer an `initialize` that asks for `asked`.
    pub fn for_handshake(asked: &str) -> Self {
        Self::parse(asked).filter(|revision| !revision.is_modern()).unwrap_or(Self::NEWEST_LEGACY)
    }

    /// Every revision, as a JSON array.
    pub fn supported() -> String {
        array(Self::ALL.map(|revision| quote(revision.as_str())))
    }

    /// Makes the error for a revision that Toolweir does not know.
    pub fn unsupported(requested: &str) -> Fault {
        let data = Object::new().raw("supported", Self::supported()).string("requested", requested);
        Fault::new(code::UNSUPPORTED_VERSION, "Unsupported protocol version").with_data(data.finish())
    }
}
