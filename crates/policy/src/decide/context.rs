//! What one model has read, and what the user has let it do since.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use crate::Refusal;
use crate::decide::restore::Withheld;
use crate::servers::StandingGrant;

/// The argument bytes that a yes to one read lets follow it to the same service.
pub const ALLOWANCE_BYTES: u32 = 1024;

/// Visits to given addresses between one yes and the next.
pub const VISITS: u32 = 10;

/// The record of one *context*: one model's conversation, which all gateways and hooks of its client share.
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
    /// By server: what is left of a recent yes to a read.
    pub allowances: BTreeMap<String, Allowance>,
    /// How many more given addresses the model may visit before the user is asked again.
    pub visits_left: u32,
}

/// What is left of a yes to one read: so many bytes of arguments may still go to its server after these sources' data.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Allowance {
    pub sources: BTreeSet<String>,
    pub bytes: u32,
}

/// What must be taken from the shared state, atomically, before a call may pass.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Charge {
    /// The server joins the context, unless one of these is in it.
    Enter { rivals: Vec<String> },
    /// Bytes of the server's [`Allowance`].
    Bytes(u32),
    /// One of the context's visits to given addresses.
    Visit,
}

/// What a yes gives beyond its own call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Renewal {
    Allowance(BTreeSet<String>),
    Visits,
}

/// The questions that the policy asks its caller, about data that is too large or too secret to hand over whole.
/// A failed lookup refuses the call.
pub trait Lookups {
    /// Whether the model was *given* this address: the user typed it, or it was read where private data could not shape it.
    fn is_given(&self, address: &str) -> Result<bool, Refusal>;

    /// The servers, other than the call's own, whose private results one of `texts` quotes at length.
    fn quoted_in(&self, texts: &[Cow<'_, str>]) -> Result<Vec<String>, Refusal>;

    /// The kind of a secret in `text`, which stands under the key `name`. A signed link that is all of `text` is none.
    fn secret_in(&self, name: &str, text: &str) -> Option<&'static str>;

    /// The secrets and characters that were kept from the model.
    fn withheld(&self) -> &dyn Withheld;
}

impl ContextState {
    pub fn untrusted_servers(&self) -> BTreeSet<&String> {
        self.untrusted.iter().map(|(server, _)| server).collect()
    }

    /// The paths that the user has let `server` use in this context.
    pub fn paths_of(&self, server: &str) -> Vec<StandingGrant> {
        let is_path = |grant: &&StandingGrant| matches!(grant, StandingGrant::Read(_) | StandingGrant::Write(_));
        self.remembered.get(server).into_iter().flatten().filter(is_path).cloned().collect()
    }

    pub(crate) fn remembers(&self, server: &str, lasting: &StandingGrant) -> bool {
        self.remembered.get(server).is_some_and(|remembered| remembered.contains(lasting))
    }
}
