//! The settings that hold for a whole review.

use toolweir_policy::servers::approval::Decider;
use toolweir_sandbox::LocalMachine;
use toolweir_store::Places;
use toolweir_store::answers::AnswerChannel;

/// How many servers are installed and listed side by side.
pub fn servers_at_once() -> usize {
    // Each is mostly bound by the processor, and waits for the network now and then.
    (std::thread::available_parallelism().map_or(1, usize::from) + 2).clamp(4, 12)
}

/// Takes servers through the steps of a review that change no approval.
pub struct Reviewer {
    pub places: Places,
    pub machine: LocalMachine,
    pub decider: Decider,
    /// Looks packages up again. Their pins then move only if every definition is approved with them.
    pub updates_packages: bool,
    /// Believes a tool's own claim that it only reads, where nobody has answered that.
    pub trusts_hints: bool,
    /// Where the user answers, for the log.
    pub channel: AnswerChannel,
}

/// How far the examination of one server has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Installing,
    Listing,
    Done,
}

impl Reviewer {
    pub fn new(places: &Places, decider: Decider) -> Self {
        let (places, machine) = (places.clone(), LocalMachine::new(places.clone()));
        Self {
            places,
            machine,
            decider,
            updates_packages: false,
            trusts_hints: false,
            channel: AnswerChannel::CommandLine,
        }
    }
}
