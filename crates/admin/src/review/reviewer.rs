//! The settings that hold for a whole review.

use toolweir_policy::servers::approval::Decider;
use toolweir_sandbox::LocalMachine;
use toolweir_store::Places;

/// How many servers are installed and listed side by side.
pub const SERVERS_AT_ONCE: usize = 4;

/// Takes servers through the steps of a review that change no approval.
pub struct Reviewer {
    pub places: Places,
    pub machine: LocalMachine,
    pub decider: Decider,
    /// Looks packages up again. Their pins then move only if every definition is approved with them.
    pub updates_packages: bool,
    /// Believes a tool's own claim that it only reads, where nobody has answered that.
    pub trusts_hints: bool,
    /// Hears of each slow step as it begins, with the server's name.
    pub on_step: fn(&str, Step),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Installing,
    Listing,
}

impl Reviewer {
    pub fn new(places: &Places, decider: Decider) -> Self {
        let (places, machine) = (places.clone(), LocalMachine::new(places.clone()));
        Self { places, machine, decider, updates_packages: false, trusts_hints: false, on_step: |_, _| {} }
    }
}
