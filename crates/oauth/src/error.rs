//! Why a sign-in failed, sorted by whose fault it is.

use std::io;
use std::path::PathBuf;

use hyper::StatusCode;
use oauth2::RequestTokenError;
use oauth2::basic::BasicErrorResponse;
use toolweir_secrets::KeyringError;
use url::Url;

pub(crate) type Result<T, E = OauthError> = std::result::Result<T, E>;

/// Its text may quote a server, so make it safe before showing it.
#[derive(Debug, thiserror::Error)]
pub enum OauthError {
    #[error(transparent)]
    Setup(#[from] SetupFault),
    #[error(transparent)]
    Issuer(#[from] IssuerFault),
    #[error(transparent)]
    System(#[from] SystemFault),
}

/// The user can mend it, in the config or with an option.
#[derive(Debug, thiserror::Error)]
pub enum SetupFault {
    #[error(
        "the server's `url` does not start with https://, so a token would travel unencrypted. Change it in the config"
    )]
    Unencrypted,
    #[error("the browser comes back to port {port}, which cannot be opened ({cause}). Choose another with --port")]
    PortTaken { port: u16, cause: io::Error },
    #[error("`{0}` cannot be a redirect address. Write one such as http://127.0.0.1/callback")]
    BadRedirect(String),
    #[error(
        "the server's sign-in service accepts only apps that were registered with it beforehand. Register one there, \
         and give its id with --client-id"
    )]
    NeedsClientId,
    #[error("the sign-in was not finished in the browser within five minutes. Run the command again")]
    BrowserTimedOut,
    #[error(
        "`oauth.private_key` is not an RSA or a P-256 key in PEM form. To convert a key, run `openssl pkey -in FILE`"
    )]
    BadPrivateKey,
    #[error("{} was written by a newer Toolweir. Upgrade this one", .0.display())]
    NewerFile(PathBuf),
}

/// The server, or the issuer that it names, is at fault. The issuer is the sign-in service that gives out its tokens.
#[derive(Debug, thiserror::Error)]
pub enum IssuerFault {
    #[error("the server sends the sign-in to `{0}`, which is not an address. Tell whoever runs the server")]
    NotAnAddress(String),
    #[error(
        "the server sends the sign-in to {0}. Signing in uses only public https addresses, so that a server cannot aim \
         it at this machine or its network"
    )]
    UnsafeAddress(Box<Url>),
    #[error("{address} cannot be reached: {cause}. Check your network and proxy, and try again")]
    Unreachable { address: String, cause: io::Error },
    #[error(
        "the server asks for a token that is meant for `{0}`, not for itself, and could use that token there. Check the \
         server's `url` in the config. If its issuer is Entra, set `oauth.scopes` and `oauth.danger_omit_resource = true`"
    )]
    OtherResource(String),
    #[error(
        "the server does not say where to sign in. If it takes an API key, put that in its `headers` in the config"
    )]
    NoIssuer,
    #[error(
        "the issuer (sign-in service) {0} does not publish how to sign in. If the server takes an API key, put that in \
         its `headers` in the config"
    )]
    NoMetadata(String),
    #[error(
        "the issuer (sign-in service) {issuer} describes itself incompletely: {cause}. Tell whoever runs the server"
    )]
    IncompleteMetadata { issuer: String, cause: serde_json::Error },
    #[error(
        "the server names the issuer (sign-in service) {expected}, but the description found there belongs to another \
         issuer, {found}. One could be posing as the other. If you mean to sign in at {found}, set the server's \
         `oauth.issuer` to that in the config"
    )]
    OtherIssuer { expected: String, found: String },
    #[error(
        "the issuer (sign-in service) {0} does not offer PKCE with S256, without which another program could steal the \
         sign-in. Tell whoever runs the server"
    )]
    NoPkce(String),
    #[error(
        "the issuer (sign-in service) {0} does not say whether it checks PKCE, without which another program could steal \
         the sign-in. Entra and Cognito check it without saying so. For such an issuer, set the server's \
         `oauth.danger_assume_pkce = true` in the config"
    )]
    UnlistedPkce(String),
    #[error(
        "the server's sign-in service refused to register Toolweir as an app ({0}). Register one there yourself, and \
         give its id with --client-id"
    )]
    RegistrationRefused(StatusCode),
    #[error(
        "the answer in the browser does not come from the issuer (sign-in service) {0}, at which the sign-in began, so \
         it was not used"
    )]
    AnswerFromOtherIssuer(String),
    #[error(
        "the server's sign-in service refused to give a token for this server's address ({0}). If the issuer is Entra, \
         set the server's `oauth.scopes` and `oauth.danger_omit_resource = true` in the config"
    )]
    ResourceRefused(String),
    #[error("the server's sign-in service refused: {0}")]
    Denied(String),
    #[error("the server's sign-in service gave no token: {0}")]
    NoToken(String),
}

/// This machine is at fault.
#[derive(Debug, thiserror::Error)]
pub enum SystemFault {
    #[error("the login in {} cannot be read ({cause}). Remove that file and log in again", path.display())]
    UnreadableLogin { path: PathBuf, cause: io::Error },
    #[error("the login in {} cannot be changed ({cause}). Check that folder's permissions and free space", path.display())]
    UnwritableLogin { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Keyring(KeyringError),
    #[error("the address to sign in at cannot be shown: {0}")]
    CannotShowAddress(io::Error),
}

impl IssuerFault {
    /// The fault for an issuer's own words of refusal. `usual` makes it, unless those are about the resource.
    pub(crate) fn of_refusal(words: String, usual: fn(String) -> Self) -> Self {
        let is_about_resource = ["invalid_target", "AADSTS9010010"].iter().any(|code| words.contains(code));
        if is_about_resource { Self::ResourceRefused(words) } else { usual(words) }
    }
}

impl From<RequestTokenError<Self, BasicErrorResponse>> for OauthError {
    fn from(error: RequestTokenError<Self, BasicErrorResponse>) -> Self {
        let words = match error {
            RequestTokenError::Request(error) => return error,
            RequestTokenError::ServerResponse(refusal) => refusal.to_string(),
            RequestTokenError::Parse(cause, _) => format!("its answer cannot be read ({cause})"),
            RequestTokenError::Other(cause) => cause,
        };
        IssuerFault::of_refusal(words, IssuerFault::NoToken).into()
    }
}

impl From<KeyringError> for OauthError {
    fn from(error: KeyringError) -> Self {
        SystemFault::Keyring(error).into()
    }
}
