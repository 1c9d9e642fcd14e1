//! JSON-RPC envelopes.

use std::borrow::Cow;
use std::fmt;

use crate::json::NodeIndex;
use crate::{Doc, Json, Kind, Object, quote};

/// A request, notification or response whose envelope is sound.
#[derive(Debug)]
pub struct Message {
    doc: Doc,
    id: NodeIndex,
    method: NodeIndex,
    params: NodeIndex,
    result: NodeIndex,
    error: NodeIndex,
}

/// Which of the three kinds a message is. A response carries its `id` as the peer wrote it.
pub enum Body<'a> {
    Request(Id),
    Notification,
    Response(Json<'a>),
}

/// How a peer's message breaks the rules of JSON-RPC.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub(crate) enum EnvelopeError {
    #[error("it is not a JSON-RPC 2.0 object")]
    Version,
    #[error("it needs exactly one of `method`, `result` and `error`")]
    Role,
    #[error("`method` is not a string")]
    Method,
    #[error("`id` is not a string or an integer")]
    Id,
    #[error("`params` is not an object")]
    Params,
    #[error("`result` is not an object")]
    Result,
    #[error("`error` has no integer `code`")]
    ErrorCode,
    #[error("a key differs from a protocol key only by case")]
    LookalikeKey,
}

const ENVELOPE_KEYS: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];

/// The keys of `params` and `result` that a decision rests on.
const DECISIVE_KEYS: [&str; 17] = [
    "_meta",
    "name",
    "arguments",
    "uri",
    "ref",
    "message",
    "mode",
    "url",
    "tools",
    "includeContext",
    "content",
    "structuredContent",
    "isError",
    "resultType",
    "inputRequests",
    "inputResponses",
    "requestState",
];

impl Message {
    /// Checks the envelope. On failure it hands the text back, so that the caller can look for an `id` to answer.
    pub(crate) fn check(doc: Doc) -> Result<Self, (EnvelopeError, Doc)> {
        let members = ENVELOPE_KEYS.map(|key| doc.root().get(key));
        let [_, id, method, params, result, error] = members.map(Json::node_index);
        match Self::find_flaw(doc.root(), members) {
            None => Ok(Self { doc, id, method, params, result, error }),
            Some(flaw) => Err((flaw, doc)),
        }
    }

    fn find_flaw(root: Json<'_>, [version, id, method, params, result, error]: [Json<'_>; 6]) -> Option<EnvelopeError> {
        let roles = [method, result, error].iter().filter(|json| json.is_present()).count();
        let flaws = [
            (!version.is("2.0"), EnvelopeError::Version),
            (roles != 1, EnvelopeError::Role),
            (!matches!(method.kind(), Kind::Absent | Kind::String), EnvelopeError::Method),
            (method.is_present() && id.is_present() && Id::read(id).is_none(), EnvelopeError::Id),
            (!matches!(params.kind(), Kind::Absent | Kind::Null | Kind::Object), EnvelopeError::Params),
            (result.is_present() && !result.is_object(), EnvelopeError::Result),
            (error.is_present() && error.get("code").as_i64().is_none(), EnvelopeError::ErrorCode),
            (
                root.lookalike_key(&ENVELOPE_KEYS).is_some()
                    || Self::has_lookalike_key(params)
                    || Self::has_lookalike_key(result),
                EnvelopeError::LookalikeKey,
            ),
        ];
        flaws.into_iter().find(|(found, _)| *found).map(|(_, flaw)| flaw)
    }

    /// Whether a parser that ignores the case of keys would read `payload` differently than Toolweir does.
    pub fn has_lookalike_key(payload: Json<'_>) -> bool {
        payload.lookalike_key(&DECISIVE_KEYS).is_some()
    }

    pub fn body(&self) -> Body<'_> {
        let id = self.doc.at(self.id);
        if self.doc.at(self.method).is_present() {
            Id::read(id).map_or(Body::Notification, Body::Request)
        } else {
            Body::Response(id)
        }
    }

    /// The method's name, which is empty for a response.
    pub fn method(&self) -> Cow<'_, str> {
        self.doc.at(self.method).as_str().unwrap_or_default()
    }

    pub fn params(&self) -> Json<'_> {
        self.doc.at(self.params)
    }

    /// The result, which is absent unless this is a successful response.
    pub fn result(&self) -> Json<'_> {
        self.doc.at(self.result)
    }

    pub fn error(&self) -> Json<'_> {
        self.doc.at(self.error)
    }
}

/// A request's id as JSON text. Escapes are normalised so that equal ids compare equal, and no digit of a number is
/// lost.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Id(String);

impl Id {
    pub fn read(json: Json<'_>) -> Option<Self> {
        match json.kind() {
            Kind::String => Some(Self(quote(&json.as_str()?))),
            Kind::Number if !json.raw().contains(['.', 'e', 'E']) => Some(Self(json.raw().into())),
            _ => None,
        }
    }

    pub fn raw(&self) -> &str {
        &self.0
    }

    pub fn as_number(&self) -> Option<u64> {
        self.0.parse().ok()
    }
}

impl From<u64> for Id {
    fn from(number: u64) -> Self {
        Self(number.to_string())
    }
}

/// A JSON-RPC error.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    pub code: i64,
    pub message: String,
    /// JSON text, or empty.
    pub data: String,
}

impl Fault {
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: String::new() }
    }

    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(code::INVALID_PARAMS, message)
    }

    pub fn method_not_found() -> Self {
        Self::new(code::METHOD_NOT_FOUND, "Method not found")
    }

    pub fn read(error: Json<'_>) -> Self {
        Self {
            code: error.get("code").as_i64().unwrap_or(code::INTERNAL),
            message: error.get("message").as_str().unwrap_or_default().into(),
            data: error.get("data").raw().into(),
        }
    }

    #[must_use]
    pub fn with_data(self, data: String) -> Self {
        Self { data, ..self }
    }

    pub fn to_json(&self) -> String {
        let object = Object::new().raw("code", self.code.to_string()).string("message", &self.message);
        object.raw("data", &self.data).finish()
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} (code {})", self.message, self.code)
    }
}

pub fn request(id: &Id, method: &str, params: &str) -> String {
    envelope().raw("id", id.raw()).string("method", method).raw("params", params).finish()
}

pub fn notification(method: &str, params: &str) -> String {
    envelope().string("method", method).raw("params", params).finish()
}

/// Writes a response. `id` is `None` when it answers a message whose id could not be read.
pub fn response(id: Option<&Id>, outcome: Result<&str, &Fault>) -> String {
    let envelope = envelope().raw("id", id.map_or("null", Id::raw));
    match outcome {
        Ok(result) => envelope.raw("result", result).finish(),
        Err(fault) => envelope.raw("error", fault.to_json()).finish(),
    }
}

fn envelope() -> Object {
    Object::new().raw("jsonrpc", "\"2.0\"")
}

/// JSON-RPC error codes.
pub mod code {
    pub const PARSE: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL: i64 = -32603;
    pub const LEGACY_MISSING_RESOURCE: i64 = -32002;
    pub const HEADER_MISMATCH: i64 = -32020;
    pub const MISSING_CAPABILITY: i64 = -32021;
    pub const UNSUPPORTED_VERSION: i64 = -32022;
    pub const URL_ELICITATION_REQUIRED: i64 = -32042;
    pub const SAMPLING_REFUSED: i64 = -1;
    /// Toolweir's own: a refusal of something that is not a tool call.
    pub const REFUSED: i64 = -31001;
}

/// Keys of `_meta` in the 2026-07-28 revision.
pub mod meta {
    pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
    pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
    pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
}
