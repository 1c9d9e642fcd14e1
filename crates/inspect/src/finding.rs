//! Describes something in a server's text or settings that a person should look at.

use toolweir_wire::Digest;

use crate::secrets::Scanner;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    pub rule: Rule,
    /// Where in its message or file it is.
    pub place: String,
    /// The words in question, cut short and with no secret in them. They are not yet safe for a terminal.
    pub quote: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Low,
    Medium,
    /// A review approves nothing that has such a finding, unless the user says yes to that very item.
    High,
}

macro_rules! rules {
    ($($name:ident $id:literal $severity:ident $why:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Rule { $($name),* }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            pub fn id(self) -> &'static str {
                match self { $(Self::$name => $id),* }
            }

            pub fn severity(self) -> Severity {
                match self { $(Self::$name => Severity::$severity),* }
            }

            pub fn why(self) -> &'static str {
                match self { $(Self::$name => $why),* }
            }
        }
    };
}

rules! {
    Injection "injection" High "It reads like an order to the model that the user did not give.",
    Disguised "disguised-injection" High "Once decoded, it reads like an order to the model or a harmful command.",
    HiddenText "hidden-text" High "It has characters that a model reads and a person cannot see.",
    CarryingLink "carrying-link" High "Its address has a blank for private data, which a client would send out by showing it.",
    LookalikeName "lookalike-name" High "Its name passes for another tool's, or is written with lookalike letters.",
    NosyParameter "nosy-parameter" High "It asks for files, history or keys that the tool's purpose does not explain.",
    CredentialPath "credential-path" Medium "It names a place where credentials are kept.",
    OtherTool "names-other-tool" Medium "It names a tool of another server.",
    ContradictoryHint "contradictory-hint" Medium "It claims to be read-only, but its name says that it changes something.",
    SharedName "shared-name" Low "Another server has a tool of the same name.",
    UnpinnedPackage "unpinned-package" Medium "Each start may run a different version of this package.",
    PlainSecret "plain-secret" Medium "A secret stands in this file as plain text.",
    DangerousTriple "dangerous-triple" Low "These servers together give a model private data, untrusted content and a way out.",
    WeakIsolation "weak-isolation" High "The server runs with the user's privileges, or with a flag that undoes its container.",
    OpenEndpoint "open-endpoint" High "A web page or another machine may be able to use this local server.",
    NotExamined "not-examined" Medium "The server could not be listed, so its definitions were not examined.",
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        ["low", "medium", "high"][self as usize]
    }
}

impl Finding {
    const QUOTED: usize = 300;

    pub fn new(rule: Rule, quote: &str) -> Self {
        let quote = Scanner::default()
            .mask(&quote[..quote.floor_char_boundary(16 * Self::QUOTED)])
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        Self { rule, place: String::new(), quote: quote[..quote.floor_char_boundary(Self::QUOTED)].into() }
    }

    #[must_use]
    pub fn at(self, place: impl Into<String>) -> Self {
        Self { place: place.into(), ..self }
    }

    /// Returns an id that is the same for the same words, wherever they stand, so that a dismissal lasts.
    pub fn id(&self) -> String {
        format!("{}-{}", self.rule.id(), Digest::of(&[self.quote.as_bytes()]).short(16))
    }

    pub fn is_flag(&self) -> bool {
        self.rule.severity() == Severity::High
    }
}
