//! The proof that a server's text has been inspected.

use toolweir_wire::{Doc, Json, Object, bridge};

/// A server's text as the client may have it. The context has its labels, and no secret is left in it.
///
/// Only the engine's `inspect` methods make one:
///
/// ```compile_fail
/// # use {toolweir_engine::Inspected, toolweir_wire::Json};
/// fn forge(text: Json<'_>) -> Inspected<'_> {
///     Inspected::unchanged(text)
/// }
/// ```
/// ```
/// # use {toolweir_engine::Inspected, toolweir_wire::Json};
/// fn read<'a>(inspected: &'a Inspected<'_>) -> Json<'a> {
///     inspected.json()
/// }
/// ```
#[must_use]
pub struct Inspected<'a>(Contents<'a>);

enum Contents<'a> {
    /// Most results pass as they are, and are not copied.
    Unchanged(Json<'a>),
    Changed(Doc),
}

impl<'a> Inspected<'a> {
    pub(super) fn unchanged(json: Json<'a>) -> Self {
        Self(Contents::Unchanged(json))
    }

    pub(super) fn changed(document: Doc) -> Self {
        Self(Contents::Changed(document))
    }

    pub fn json(&self) -> Json<'_> {
        match &self.0 {
            Contents::Unchanged(json) => *json,
            Contents::Changed(document) => document.root(),
        }
    }

    /// Ends a tool's result with a block of Toolweir's own words.
    pub fn add_notice(&mut self, notice: &str) {
        self.change(|result| bridge::with_notice(result, notice));
    }

    /// Makes an error of a tool's result that the server reported as a success.
    pub fn mark_as_failed(&mut self) {
        self.change(|result| Doc::parse(Object::without(result, &["isError"]).raw("isError", "true").finish()).ok());
    }

    /// Copies it, if it still borrows the server's message.
    pub fn into_owned(self) -> Inspected<'static> {
        Inspected::changed(match self.0 {
            Contents::Unchanged(json) => Doc::parse(json.raw()).expect("a part of a document is JSON"),
            Contents::Changed(document) => document,
        })
    }

    /// `edit` gives `None` if it has nothing to change.
    pub(super) fn change(&mut self, edit: impl FnOnce(Json<'_>) -> Option<Doc>) {
        if let Some(document) = edit(self.json()) {
            self.0 = Contents::Changed(document);
        }
    }
}
