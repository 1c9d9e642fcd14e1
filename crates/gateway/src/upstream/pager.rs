//! Reads a server's list page by page.

use std::collections::HashSet;

use toolweir_wire::Json;

use crate::limits;

/// Follows cursors until they end, repeat or pass a limit.
#[derive(Default)]
pub struct Pager {
    /// JSON text, or empty for the first page.
    pub(super) cursor: String,
    seen: HashSet<String>,
    items: usize,
    bytes: usize,
    is_done: bool,
    pub(super) is_cut_short: bool,
}

impl Pager {
    pub fn has_more(&self) -> bool {
        !self.is_done
    }

    /// Takes in a page: the server's `result`, and the `items` in it.
    pub fn advance(&mut self, result: Json<'_>, items: Json<'_>) {
        self.items += items.items().count();
        self.bytes += result.raw().len();
        self.cursor = result.get("nextCursor").raw().into();
        let has_more = self.cursor.starts_with('"') && self.seen.insert(self.cursor.clone());
        self.is_cut_short = self.items > limits::LIST_ITEMS
            || (has_more && (self.seen.len() >= limits::LIST_PAGES || self.bytes > limits::LIST_BYTES));
        self.is_done = !has_more || self.is_cut_short;
    }
}
