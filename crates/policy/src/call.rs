//! Something that a client or a server wants done.

use toolweir_wire::{Json, Object};

use crate::pins::lock::ListKind;

#[derive(Debug, Clone, Copy)]
pub struct Call<'a> {
    pub method: Method,
    /// The server's own name for the tool, prompt or template. Empty for other methods.
    pub name: &'a str,
    /// An object with everything in the call that its sender chose.
    pub arguments: Json<'a>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Tool,
    Prompt,
    /// A completion for a prompt's or a template's argument.
    Complete(ListKind),
    ListResources,
    ReadResource,
    Subscribe,
    /// The two questions that a server puts to the client.
    Sample,
    Elicit,
    /// The client's answer to one of those.
    Answer,
}

impl Method {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Tool => "tools/call",
            Self::Prompt => "prompts/get",
            Self::Complete(_) => "completion/complete",
            Self::ListResources => "resources/list",
            Self::ReadResource => "resources/read",
            Self::Subscribe => "resources/subscribe",
            Self::Sample => "sampling/createMessage",
            Self::Elicit => "elicitation/create",
            Self::Answer => "answer",
        }
    }

    /// The list whose pin a call must match.
    pub fn pinned_in(self) -> Option<ListKind> {
        match self {
            Self::Tool => Some(ListKind::Tools),
            Self::Prompt => Some(ListKind::Prompts),
            Self::Complete(kind) => Some(kind),
            _ => None,
        }
    }
}

impl<'a> Call<'a> {
    /// The name in rules, questions and the log: a tool's own, else the method's.
    pub fn subject(&self) -> &'a str {
        if self.method == Method::Tool { self.name } else { self.method.as_str() }
    }

    /// The request's `params`, made of nothing but the routed name and the checked arguments.
    pub(crate) fn params(&self, arguments: Json<'_>) -> Object {
        match self.method {
            Method::Tool | Method::Prompt => Object::new().string("name", self.name).raw("arguments", arguments.raw()),
            Method::Complete(kind) => {
                let (kind, key) =
                    if kind == ListKind::Prompts { ("ref/prompt", "name") } else { ("ref/resource", "uri") };
                Object::without(arguments, &[])
                    .raw("ref", Object::new().string("type", kind).string(key, self.name).finish())
            }
            _ => Object::without(arguments, &[]),
        }
    }
}
