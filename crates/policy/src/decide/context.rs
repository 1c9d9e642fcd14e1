//! What one model has read, and what the user has let it do since.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::Refusal;
use crate::decide::restore::Withheld;

/// The argument bytes that a yes to one read lets follow it to the same service.
pub const ALLOWANCE_BYTES: u32 = 1024;

/// Visits to given addresses between one yes and the next.
pub const VISITS: u32 = 10;

#[derive(Debug, Clone, Default)]
pub struct ContextState {
    pub name: String,
    /// Changes when the context is reset, so that no yes outlasts that.
    pub epoch: String,
    /// Every server that it has been in touch with.
    pub used: BTreeSet<String>,
    /// The servers that gave it private data.
    pub private: BTreeSet<String>,
    /// The servers and tools that gave it untrusted content.
    pub untrusted: BTreeSet<(String, String)>,
    /// An injection was found and has not been dismissed.
    pub is_suspended: bool,
    /// Its fingerprints were removed for their age, so its private text can no longer be recognised.
    pub has_lost_fingerprints: bool,
    /// By server: what the user has said to remember, for this context or always.
    pub remembered: BTreeMap<String, Vec<StandingGrant>>,
    pub allowances: BTreeMap<String, Allowance>,
    pub visits_left: u32,
}

/// Something that a yes can be made to last for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StandingGrant {
    /// The server's reads may follow private data from this one.
    Accepts(String),
    /// The server may be sent to this host.
    Host(String),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Allowance {
    pub sources: BTreeSet<String>,
    pub bytes: u32,
}

/// What must be taken from the shared state, atomically, before a call may pass.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Charge {
    /// The server joins the context, unless one of these is in it.
    Enter {
        rivals: Vec<String>,
    },
    Bytes(u32),
    Visit,
}

/// What a yes gives beyond its own call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Renewal {
    Allowance(BTreeSet<String>),
    Visits,
}

/// What is too large or too secret to hand over whole. A failed lookup refuses the call.
pub trait Lookups {
    fn is_given(&self, address: &str) -> Result<bool, Refusal>;

    /// The servers, other than the call's own, whose private results one of `texts` quotes at length.
    fn quoted_in(&self, texts: &[Cow<'_, str>]) -> Result<Vec<String>, Refusal>;

    /// The kind of a secret in `text`, which stands under the key `name`. A signed link that is all of `text` is none.
    fn secret_in(&self, name: &str, text: &str) -> Option<&'static str>;

    fn withheld(&self) -> &dyn Withheld;
}

impl ContextState {
    pub fn untrusted_servers(&self) -> BTreeSet<&String> {
        self.untrusted.iter().map(|(server, _)| server).collect()
    }

    pub(crate) fn remembers(&self, server: &str, lasting: &StandingGrant) -> bool {
        self.remembered.get(server).is_some_and(|remembered| remembered.contains(lasting))
    }
}
