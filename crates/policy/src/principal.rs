//! Who is calling. Remembered answers, logins, private homes and queue limits belong to one principal.

use std::fmt;

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub enum Principal {
    /// The user whose state this is: on stdio, in hooks and commands, and with the default token.
    #[default]
    Local,
    /// The holder of a token from `toolweir token add`. The `id` tells it from an earlier token of the same name.
    Token { name: String, id: String },
}

impl Principal {
    /// Unique, never changes, and safe as a file name: `local` or `token-ID`.
    pub fn key(&self) -> String {
        match self {
            Self::Local => "local".into(),
            Self::Token { id, .. } => format!("token-{id}"),
        }
    }

    pub fn token_name(&self) -> Option<&str> {
        match self {
            Self::Local => None,
            Self::Token { name, .. } => Some(name),
        }
    }

    /// Whether it was there under version 1 of the state, when all callers shared homes and logins. It keeps those.
    /// That is so for the local user, and for the tokens that the migration found.
    pub fn predates_owners(&self) -> bool {
        match self {
            Self::Local => true,
            Self::Token { id, .. } => id.starts_with("v1-"),
        }
    }
}

/// As the log and `--json` name it: `local` or `token:NAME`.
impl fmt::Display for Principal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local => formatter.write_str("local"),
            Self::Token { name, .. } => write!(formatter, "token:{name}"),
        }
    }
}
