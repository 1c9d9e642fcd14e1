//! Why the user is asked about a call, and the words for each reason.

use std::collections::BTreeSet;

use crate::builtin;
use crate::class::{Reach, WritesWith};
use crate::decide::context::ALLOWANCE_BYTES;
use crate::prose::list;

/// One reason for a question. A question lists its reasons with the gravest first.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reason {
    /// A secret that was kept from the model would go somewhere new. Each sentence has its secrets masked already.
    MovesSecrets { sentences: Vec<String> },
    /// The arguments hold a secret of this kind.
    SendsSecret { kind: &'static str, to: String },
    /// The arguments repeat private text from these servers.
    QuotesPrivateText { from: BTreeSet<String>, to: String },
    /// The arguments could repeat private text whose fingerprints have been deleted.
    MayQuoteForgottenText,
    /// The model has read a likely injection that the user has not dismissed.
    FollowsInjection,
    /// A tool that otherwise only reads is given an address with this scheme, such as `javascript`.
    OpensOtherScheme { scheme: String },
    /// A tool that otherwise only reads has this argument, with which it can write.
    ArgumentWrites { name: String, with: WritesWith },
    /// The server asks the client's model for a completion.
    AsksForSampling { server: String },
    /// A read could carry these servers' private data to a place that has not had it.
    ReadCouldLeak { from: BTreeSet<String>, to: String, reach: Reach },
    /// A write follows private data or untrusted text from these servers. At least one set is not empty.
    WriteFollowsReading { private: BTreeSet<String>, untrusted: BTreeSet<String> },
    /// A write could carry private data to a server that has not had it, or on to any address.
    WriteCouldLeak { to: String, reach: Reach },
    /// A yes to this read also leaves an allowance for later reads of its server.
    YesLeavesAllowance { to: String },
    /// An `ask` rule applies.
    AskedByRule,
    /// The tool is a write.
    Writes,
    /// An `allow` rule applies, but its `despite` does not name this source of untrusted text.
    RuleLacksDespite { source: String },
    /// An `allow` rule applies, but its `carries` does not name this source of quoted text.
    RuleLacksCarries { source: String },
}

impl Reason {
    /// The reason in whole sentences. The first is short and stands alone, since a dialog has one line for it.
    pub fn sentences(&self) -> Vec<String> {
        match self {
            Self::MovesSecrets { sentences } => sentences.clone(),
            Self::SendsSecret { kind, to } => vec![format!("This call would send {} a secret ({kind}).", target(to))],
            Self::QuotesPrivateText { from, to } => {
                vec![format!("This call would send private text from {} to {}, word for word.", sources(from), target(to))]
            }
            Self::MayQuoteForgottenText => vec![
                "This call could repeat private text that the model has read.".into(),
                "That was too long ago for Toolweir to recognise the text.".into(),
            ],
            Self::FollowsInjection => vec![
                "The model has read text that seems written to give it orders.".into(),
                "Toolweir now asks even about calls that you allowed in advance, until you run `toolweir context dismiss`.".into(),
            ],
            Self::OpensOtherScheme { scheme } => vec![
                format!("This call would open a `{scheme}:` address, which is not a web page."),
                "Such an address may run code or read local files.".into(),
            ],
            Self::ArgumentWrites { name, with } => vec![match with {
                WritesWith::Sql | WritesWith::Statement => format!("The statement in `{name}` is not plainly a read."),
                WritesWith::Operation => format!("This call's `{name}` is not one that only reads."),
                WritesWith::Pipeline | WritesWith::Anything => format!("With this `{name}`, the call can change, send or run something."),
            }],
            Self::AsksForSampling { server } => {
                vec![format!("`{server}` wants to send your model a prompt and read the answer.")]
            }
            Self::ReadCouldLeak { from, to, reach } => {
                let destination = if from.contains(to) { "any address".into() } else { target(to) };
                let mut sentences = vec![format!("This call could send data from {} to {destination}.", sources(from))];
                if *reach == Reach::Anywhere && !from.contains(to) && to != builtin::SOURCE {
                    sentences.push(format!("`{to}` can pass it on to any address."));
                }
                sentences.push("The model has read private data, so check that this call gives none away.".into());
                sentences
            }
            Self::WriteFollowsReading { private, untrusted } => {
                let kinds = [("private data", private), ("untrusted text", untrusted)];
                let read = kinds.iter().filter(|(_, servers)| !servers.is_empty());
                let read: Vec<_> = read.map(|(kind, servers)| format!("{kind} from {}", sources(servers))).collect();
                let mut sentences = vec![format!("The model has read {}.", read.join(", and "))];
                if !untrusted.is_empty() {
                    sentences.push("Text that others wrote can steer it, so check that you asked for this.".into());
                }
                sentences
            }
            Self::WriteCouldLeak { to, reach } => {
                let destination = if *reach == Reach::Anywhere { "any address".into() } else { target(to) };
                vec![format!("The arguments could take the private data to {destination}.")]
            }
            Self::YesLeavesAllowance { to } => vec![format!(
                "A yes also lets later reads send {} up to {ALLOWANCE_BYTES} bytes of arguments in all, without a question.",
                target(to)
            )],
            Self::AskedByRule => vec!["One of your rules says to ask you about this call.".into()],
            Self::Writes => vec!["This call can change, send or run something.".into()],
            Self::RuleLacksDespite { source } => vec![format!(
                "You have a rule that allows it, but not after untrusted text from `{source}`, which the rule's `despite` list does not name."
            )],
            Self::RuleLacksCarries { source } => vec![format!(
                "You have a rule that allows it, but not with text copied from `{source}`, which the rule's `carries` list does not name."
            )],
        }
    }
}

/// Names the servers that the model has read from. The client's own tools are no server that the user would know.
fn sources(servers: &BTreeSet<String>) -> String {
    let name = |server: &String| {
        if server == builtin::SOURCE { "your client's own tools".into() } else { format!("`{server}`") }
    };
    list(&servers.iter().map(name).collect::<Vec<_>>())
}

/// Names the server that a call goes to. Of the client's own tools, only web fetches and searches are asked about.
fn target(server: &str) -> String {
    if server == builtin::SOURCE { "the web".into() } else { format!("`{server}`") }
}
