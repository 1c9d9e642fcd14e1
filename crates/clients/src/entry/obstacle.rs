//! The reasons for which an entry is left unguarded.

/// Something in the user's entry that would stop working behind Toolweir.
///
/// Each message is a clause with no full stop, since the commands put it after the server's name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("`{key}` {effect}")]
    UnsupportedKey { key: &'static str, effect: &'static str },
    #[error("Toolweir does not know what `{0}` does. If the client does not need it, remove it")]
    UnknownKey(String),
    #[error("Toolweir does not support the transport `{0}`. Use stdio or HTTP, if the server offers one of them")]
    UnknownTransport(String),
    #[error("`env_vars` takes a variable from another machine, which Toolweir cannot read")]
    RemoteVariable,
    #[error("it has both a command and an address. Remove the one that the client does not use")]
    CommandAndAddress,
    #[error("its address does not start with https:// or http://")]
    NotWebAddress,
    #[error("its headers use variables that only Goose can fill in")]
    GooseHeaderVariables,
    #[error("`toolweir login` does not support the setting `oauth.{0}`")]
    UnknownOauthKey(String),
    #[error(
        "Toolweir cannot tell which redirect address its OAuth client is registered for. Give that as `oauth.redirectUri`"
    )]
    UnknownRedirect,
    #[error("its OAuth redirect is not a valid address")]
    InvalidRedirect,
    #[error("its OAuth callback port is not a port number")]
    InvalidPort,
    #[error(
        "it gives mcp-remote `{0}` in a way that Toolweir cannot carry over. Add the server with `toolweir add NAME --url URL`"
    )]
    RelayOption(String),
    #[error(
        "it sets `{0}` for mcp-remote, and Toolweir takes its proxy and certificates only from its own variables. Set those for the client, and remove this one"
    )]
    RelayVariable(String),
    #[error(
        "Toolweir cannot tell which port its OAuth client is registered for. Give that port to mcp-remote, after the address"
    )]
    RelayPort,
    /// Toolweir's config would reject the settings. The text is the config's complaint.
    #[error("it {0}")]
    InvalidSettings(String),
    /// Review could not pin what the launcher, such as `npx`, would run. The text says why.
    #[error("{}", .0.trim_end_matches('.'))]
    Unpinnable(String),
}
