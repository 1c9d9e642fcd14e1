//! What a back end promises. The code that describes a sandbox reads this, and never asks which back end it has.

use serde::{Deserialize, Serialize};

/// What a back end enforces beyond the least that all do: a server reads, writes and reaches only what it is granted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Guarantees {
    /// The server has a root of its own, with temporary files in memory, in which other files do not exist. Without
    /// this, it sees the real tree and is only refused access.
    pub hides_other_files: bool,
    /// Each file is checked when the server touches it, so a change to a protected file can wait for the user's answer.
    pub checks_each_file: bool,
    /// The server has a network of its own, in which every lookup reaches the gateway.
    pub has_own_network: bool,
    /// Each connection reaches the gateway, whether or not the program honours proxy variables.
    pub routes_every_connection: bool,
    /// Its memory and its number of processes are limited.
    pub limits_resources: bool,
}

impl Guarantees {
    /// A sentence for the user about each thing that a server can do here, and could not under the strongest back end.
    pub fn weaknesses(self) -> impl Iterator<Item = &'static str> {
        let weaknesses = [
            (
                self.hides_other_files,
                "A server can see whether any file exists, and the names in a hidden folder inside those that it may use.",
            ),
            (
                self.checks_each_file,
                "A server's change to a protected file fails without a question, and git may report such a checkout as done.",
            ),
            (self.routes_every_connection, "Only programs that honour proxy variables reach their hosts."),
            (self.limits_resources, "A server's memory and processes are not limited."),
        ];
        weaknesses.into_iter().filter(|(is_guaranteed, _)| !is_guaranteed).map(|(_, weakness)| weakness)
    }
}
