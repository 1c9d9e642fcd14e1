//! Everything that can answer a client's request. A server's text gets in only as an [`Inspected`] value.

mod pinned;
mod resources;

use toolweir_engine::Inspected;
use toolweir_policy::servers::catalog::ClientView;
use toolweir_policy::{Method, Refusal, RefusalCode};
use toolweir_wire::{Fault, Id, Object, Revision, bridge, code, response};

use crate::peer::Peer;
pub use resources::{ResourceList, fits_template, qualified_uri};

/// The answer to one request, shaped for its client.
///
/// A server's result becomes one once the engine has inspected it:
///
/// ```
/// # use {toolweir_engine::Inspected, toolweir_gateway::{Recipient, Reply}};
/// fn answer(recipient: &Recipient<'_>, result: &Inspected<'_>) -> Reply {
///     Reply::result(recipient, result)
/// }
/// ```
///
/// As the server sent it, it cannot:
///
/// ```compile_fail
/// # use {toolweir_wire::Json, toolweir_gateway::{Recipient, Reply}};
/// fn answer(recipient: &Recipient<'_>, result: &Json<'_>) -> Reply {
///     Reply::result(recipient, result)
/// }
/// ```
/// ```compile_fail
/// # use {toolweir_wire::Json, toolweir_gateway::Reply};
/// fn answer(result: &Json<'_>) -> Reply {
///     Reply(Ok(result.raw().to_owned()))
/// }
/// ```
#[must_use]
pub struct Reply(Result<String, Fault>);

/// Whom a reply is for, and what they asked.
pub struct Recipient<'a> {
    pub view: &'a ClientView,
    pub peer: Peer,
    pub method: &'a str,
}

/// A server's own error, inspected.
pub struct ServerError(Fault);

/// A question to the client, whose `params` are JSON text.
pub struct ClientRequest {
    pub key: String,
    pub method: &'static str,
    pub params: String,
}

impl Reply {
    /// A server's result.
    pub fn result(recipient: &Recipient<'_>, result: &Inspected<'_>) -> Self {
        let revision = recipient.peer.revision;
        let identity = if revision.is_modern() { pinned::identity(recipient.view) } else { "".into() };
        Self(Ok(bridge::reshape_result(result.json(), recipient.method, revision, &identity).into_owned()))
    }

    /// A server's error.
    pub fn server_error(error: ServerError) -> Self {
        Self(Err(error.0))
    }

    /// A refusal. That of a tool call is a result, since clients show those to the model and may swallow errors.
    pub fn refusal(recipient: &Recipient<'_>, refusal: &Refusal) -> Self {
        let sentence = format!("Toolweir: {}.", refusal.text);
        match refusal.code {
            _ if recipient.method == Method::Tool.as_str() => Self::own(recipient, bridge::tool_error(&sentence)),
            RefusalCode::InvalidArguments => Self(Err(Fault::invalid_params(sentence))),
            _ => Self(Err(Fault::new(code::REFUSED, sentence))),
        }
    }

    /// An error of the protocol, in the gateway's own words.
    pub fn fault(fault: Fault) -> Self {
        Self(Err(fault))
    }

    /// The result of a legacy request that has none to give.
    pub fn empty() -> Self {
        Self(Ok("{}".into()))
    }

    pub fn no_completions(recipient: &Recipient<'_>) -> Self {
        Self::own(recipient, Object::new().raw("completion", r#"{"values":[]}"#))
    }

    /// Has a 2026-07-28 client answer `requests`, and then repeat its own request with `handle`.
    pub fn input_required(requests: &[ClientRequest], handle: &str) -> Self {
        let requests = requests.iter().fold(Object::new(), |all, ClientRequest { key, method, params }| {
            all.raw(key, Object::new().string("method", method).raw("params", params).finish())
        });
        let result = Object::new().string("resultType", "input_required").unless_empty("inputRequests", requests);
        Self(Ok(result.string("requestState", handle).finish()))
    }

    /// The response to the request with this id.
    pub(crate) fn into_response(self, id: &Id) -> String {
        response(Some(id), self.0.as_deref())
    }

    /// Completes a result that the gateway wrote itself.
    fn own(recipient: &Recipient<'_>, object: Object) -> Self {
        let Recipient { view, peer, method } = recipient;
        Self(Ok(bridge::finish_result(object, Object::new(), method, peer.revision, &pinned::identity(view))))
    }
}

impl ClientRequest {
    const ROOTS: &str = "roots/list";

    pub fn roots(key: &str) -> Self {
        Self { key: key.into(), method: Self::ROOTS, params: "{}".into() }
    }

    pub fn is_for_roots(&self) -> bool {
        self.method == Self::ROOTS
    }
}

impl ServerError {
    /// Gives the error of a call to `method` the code that the client's revision knows it by.
    pub fn new(error: &Inspected<'_>, method: Method, server: Revision, client: Revision) -> Self {
        Self(bridge::translate_fault(Fault::read(error.json()), method.as_str(), server, client))
    }

    pub fn code(&self) -> i64 {
        self.0.code
    }

    /// Ends its message with a line of Toolweir's own words.
    pub fn add_notice(&mut self, notice: &str) {
        self.0.message = format!("{}\n{notice}", self.0.message);
    }
}
