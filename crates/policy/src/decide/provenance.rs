//! Where a server's text comes from, which decides how reading it labels the context.

use toolweir_wire::Json;

use crate::builtin::prompt::INLINED;
use crate::builtin::{Builtin, SOURCE};
use crate::class::{Reach, Returns};
use crate::decide::context::ContextState;
use crate::servers::catalog::Server;
use crate::{Call, Permit, hosts};

#[derive(Debug, Clone, Copy)]
pub struct Provenance<'a> {
    pub server: &'a str,
    pub tool: &'a str,
    pub returns: Returns,
    gives: Gives,
}

/// Whether the model may visit the addresses in a text unasked. Not where it could have put private data into one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Gives {
    Nothing,
    WhileNothingIsPrivate,
    Addresses,
}

impl<'a> Provenance<'a> {
    /// The tool's name in a label for text that a stranger had the model store. No rule can take it for a tool's own result.
    pub const STORED: &'static str = "(what was stored earlier)";
    pub const STORED_RETURNS: Returns = Returns { private: true, untrusted: true };

    /// The result of a permitted call.
    pub fn of_result(server: &'a Server, call: Call<'a>, permit: &Permit) -> Self {
        let gives = match server.exposure.reach {
            // A server with no network knows no address but from the model or the user's files.
            Reach::None => Gives::Nothing,
            _ if permit.is_visit() => Gives::Addresses,
            _ => Gives::WhileNothingIsPrivate,
        };
        Self { server: &server.name, tool: call.subject(), returns: permit.class().returns, gives }
    }

    /// A server's notification or question. It counts as the call during which it came, or else as the server's most
    /// sensitive tool.
    pub fn of_message(server: &'a Server, name: &'a str, during_call: Option<Returns>) -> Self {
        let returns = during_call.unwrap_or_else(|| server.widest().returns);
        Self { server: &server.name, tool: name, returns, gives: Gives::Nothing }
    }

    /// The result of a client's built-in tool, which the client calls `name`.
    pub fn of_builtin(tool: Builtin, name: &'a str, input: Json<'_>) -> Self {
        let gives = if tool == Builtin::Fetch { Gives::WhileNothingIsPrivate } else { Gives::Nothing };
        Self { server: SOURCE, tool: name, returns: tool.returns(input), gives }
    }

    /// A file or a selection that a client puts into a prompt.
    pub fn of_inlined() -> Self {
        let returns = Returns { private: true, untrusted: false };
        Self { server: SOURCE, tool: INLINED, returns, gives: Gives::Nothing }
    }

    pub fn private_if(self, is_private: bool) -> Self {
        Self { returns: Returns { private: self.returns.private || is_private, ..self.returns }, ..self }
    }

    /// The same text, if it may also be what `other` says.
    pub fn or_returning(self, other: Returns) -> Self {
        let untrusted = self.returns.untrusted || other.untrusted;
        Self { returns: Returns { untrusted, ..self.returns }, ..self }.private_if(other.private)
    }

    /// The same text, if it holds a signed link. That opens private data to whoever has it.
    pub fn with_signed_link(self) -> Self {
        self.private_if(true)
    }

    /// Whether the text could be what a model has stored earlier. A tool that returns nothing private reads no store.
    pub fn may_be_stored(self) -> bool {
        self.returns.private
    }

    /// The same text, if it was stored while a stranger may have steered the model.
    pub fn as_stored(self) -> Self {
        Self { tool: Self::STORED, returns: Self::STORED_RETURNS, ..self }
    }

    /// The call's error. That often repeats what the model sent, so it gives no address.
    pub fn as_error(self) -> Self {
        Self { gives: Gives::Nothing, ..self }
    }

    /// Whether the text's addresses count as given, in a context that was `before` until the text came.
    pub fn gives_addresses(self, before: &ContextState) -> bool {
        match self.gives {
            Gives::Nothing => false,
            Gives::WhileNothingIsPrivate => before.private.is_empty(),
            Gives::Addresses => true,
        }
    }
}

/// Whether a connection to a local service during a call makes its result private. A public page can redirect to such a
/// service, so the arguments do not tell. Only the user's own `returns` for the tool overrides that.
pub fn counts_local_connections(server: &Server, permit: &Permit, tool: &str) -> bool {
    permit.tool().is_none() || !server.settings.states_returns(tool)
}

/// Whether a call could send `server` another's private data, which it could store and give to any later context.
pub fn may_send_private_data(context: &ContextState, server: &str) -> bool {
    context.private.iter().any(|source| source != server)
}

/// The sources whose private text must not be repeated to `server` unasked. The built-in tools share one name, but one's
/// text is new to where another goes.
pub fn quotable_sources<'a>(context: &'a ContextState, server: &str) -> impl Iterator<Item = &'a String> {
    context.private.iter().filter(move |source| *source != server || *source == SOURCE)
}

/// The part of an argument that is compared with the private text of `source`. A link in a file that a built-in tool has
/// read is there to be followed, so of such an address only the query counts.
pub fn compared_text<'a>(text: &'a str, source: &str, server: &str) -> &'a str {
    let (page, query) = text.split_once('?').unwrap_or((text, ""));
    if source == server && !page.contains(' ') && hosts::of_web_url(page).is_some() { query } else { text }
}
