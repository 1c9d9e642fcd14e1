//! What a tool does, what it gives back, and where its arguments can go.

pub mod address;
mod arguments;
mod hint;
pub(crate) mod services;
mod verbs;

use std::fmt;

use serde::{Deserialize, Serialize};
use toolweir_wire::Json;

use self::address::Addressing;
pub use self::arguments::{WritesWith, WritingArgument};
pub use self::hint::{ArgumentCheck, Hint};
use crate::config::ServerConfig;
use crate::config::container::Container;
pub use crate::config::tool_traits::{Effect, Reach, Returns};

/// All that the flow table needs to know of a tool, or of one call to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Class {
    pub effect: Effect,
    pub returns: Returns,
    pub reach: Reach,
    /// Where `effect` came from.
    pub by: ClassOrigin,
}

/// Who said whether a tool reads or writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ClassOrigin {
    Config,
    Profile,
    /// The user's answer at review, or their `--trust-hints`.
    Review,
    /// Nobody has, so it counts as a write.
    Default,
}

/// What a server's launch lets it see and reach. These are facts about its confinement, not claims of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Exposure {
    pub reach: Reach,
    /// It has a path, a lasting home, an account or a local service.
    pub holds_private: bool,
    pub writes_files: bool,
    /// What it is told can outlast the conversation on this machine.
    pub remembers: bool,
}

impl Exposure {
    pub fn of(server: &ServerConfig) -> Self {
        let grants = &server.sandbox;
        let mut names = server
            .env
            .keys()
            .chain(server.headers.keys())
            .chain(server.args.iter().filter(|argument| argument.starts_with('-')));
        let has_secret = !server.secrets.is_empty()
            || names.any(|name| toolweir_inspect::secrets::is_secret_name(name.split('=').next().unwrap_or_default()));
        // A remote server may know the user through a login, and a password in a URL is an account too.
        let has_account = server.url.is_some()
            || server.args.iter().chain(server.env.values()).any(|value| value.contains("://") && value.contains('@'));
        let (reach, reads_files, writes_files) = match Container::read(server) {
            _ if server.url.is_some() => (Reach::Service, false, false),
            Some(container) if container.weaknesses.is_empty() && !container.has_network => {
                (Reach::None, container.has_mounts, container.has_mounts)
            }
            Some(container) => {
                (Reach::Anywhere, container.has_mounts || !container.weaknesses.is_empty(), container.has_mounts)
            }
            None if grants.danger_unconfined => (Reach::Anywhere, true, true),
            None => {
                let reach = server
                    .hosts()
                    .map(|host| if host == "*" || host.starts_with("*:") { Reach::Anywhere } else { Reach::Service })
                    .max();
                (reach.unwrap_or(Reach::None), grants.paths().next().is_some(), !grants.write.is_empty())
            }
        };
        let has_account =
            (has_secret || has_account) && !(reach == Reach::Service && services::is_public_search(server));
        let has_local_service = services::reaches_local_service(server)
            || (reach == Reach::Anywhere && services::names_local_service(server));
        Self {
            reach,
            holds_private: reads_files || grants.lasting_home == Some(true) || has_account || has_local_service,
            writes_files,
            remembers: writes_files || grants.lasting_home == Some(true),
        }
    }

    /// Limits a stated reach to what the server can do. Without a network, no setting can give a tool any reach.
    pub(crate) fn bound(self, reach: Reach) -> Reach {
        if self.reach == Reach::None { Reach::None } else { reach }
    }

    /// The class of a tool of which nothing is known.
    pub fn strictest(self) -> Class {
        Class {
            effect: Effect::Write,
            returns: Returns { private: self.holds_private, untrusted: true },
            reach: self.reach,
            by: ClassOrigin::Default,
        }
    }
}

impl Class {
    /// A tool's class: what the config says, else the profile, else the effect that the user `answered` at review, else
    /// the strictest. A server's annotations have no say here.
    pub fn of(server: &ServerConfig, tool: &str, answered: Option<Effect>) -> Self {
        let (exposure, settings) = (Exposure::of(server), server.tool_settings(tool));
        let unknown = exposure.strictest();
        let sources = [
            (server.own_tool_settings(tool).find_map(|settings| settings.effect), ClassOrigin::Config),
            (settings.clone().find_map(|settings| settings.effect), ClassOrigin::Profile),
            (answered, ClassOrigin::Review),
        ];
        let (effect, by) =
            sources.into_iter().find_map(|(effect, by)| Some((effect?, by))).unwrap_or((unknown.effect, unknown.by));
        let returns = settings.clone().find_map(|settings| settings.returns).unwrap_or(unknown.returns);
        let reach =
            settings.clone().find_map(|settings| settings.reach).map_or(unknown.reach, |reach| exposure.bound(reach));
        Self { effect, returns, reach, by }
    }

    /// Like `of`, and as wide as the addresses that the tool's definition takes can make it.
    pub fn of_definition(server: &ServerConfig, tool: &str, definition: Json<'_>, answered: Option<Effect>) -> Self {
        Addressing::of(server, tool, definition).widest(Self::of(server, tool, answered), server)
    }

    #[must_use]
    pub fn or_stricter(self, other: Self) -> Self {
        let returns = Returns {
            private: self.returns.private || other.returns.private,
            untrusted: self.returns.untrusted || other.returns.untrusted,
        };
        Self { effect: self.effect.max(other.effect), returns, reach: self.reach.max(other.reach), by: self.by }
    }

    /// The check of each call's arguments. A read that the config or a profile states has none, since they have `cases`.
    pub fn argument_check(&self, tool: &str, definition: Json<'_>) -> ArgumentCheck {
        if self.answered() == Some(Effect::Read) {
            ArgumentCheck::of(tool, definition)
        } else {
            ArgumentCheck::default()
        }
    }

    /// The effect, if the user gave it at review. It is kept for as long as the config says nothing.
    pub fn answered(&self) -> Option<Effect> {
        (self.by == ClassOrigin::Review).then_some(self.effect)
    }
}

impl fmt::Display for Class {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let effect = if self.effect == Effect::Read { "read" } else { "write" };
        let reach = match self.reach {
            Reach::None => "reaches nothing",
            Reach::Service => "reaches its own service",
            Reach::Anywhere => "reaches anywhere",
        };
        let returns = match (self.returns.private, self.returns.untrusted) {
            (true, true) => "private and untrusted",
            (true, false) => "private",
            (false, true) => "untrusted",
            (false, false) => "harmless",
        };
        write!(formatter, "{effect}, {reach}, returns {returns} data")
    }
}

impl Effect {
    /// Whether a call that got no answer may be sent again. A write may have taken effect, so it may not.
    pub fn may_be_repeated(self) -> bool {
        self == Self::Read
    }
}
