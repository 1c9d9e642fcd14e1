//! Finds the cells under a heading such as `password` in a table that is a list of lists, as spreadsheets and databases
//! answer in JSON or Python: `[["user", "password"], ["ada", "…"]]` or `{"columns": […], "rows": [[…]]}`.

use std::ops::Range;

use super::extent::{after_quote, quoted};
use super::tables::{LONGEST_HEADER, is_heading};
use super::{Setting, ValueForm};
use crate::secrets::bytes::{after_space, prefix_while, span_in, suffix_while};
use crate::secrets::names::hint_of;

/// How much may stand between the list of columns and the list of rows, such as the columns' types.
const LONGEST_GAP: usize = 1024;

const LONGEST_CELL: usize = 64 << 10;

/// Whether `rest`, which follows a word, closes a string that is an item of a list.
pub fn ends_item(rest: &[u8]) -> bool {
    after_quote(rest).is_some_and(|rest| matches!(after_space(rest), [b',' | b']' | b')', ..]))
}

/// Adds the cells of each secret column to `found`, if the list around `at` is a header. Returns how far it has read.
pub fn read(text: &[u8], at: usize, found: &mut Vec<Setting>) -> Option<usize> {
    let inside = suffix_while(&text[..at], LONGEST_HEADER, |byte| !b"[](){}:=".contains(&byte));
    let start = (at - inside.len()).checked_sub(1)?;
    let mut cells = Vec::new();
    let header = &text[..text.len().min(start + 2 * LONGEST_HEADER)];
    let mut end = header.len() - split_row(header, &header[start..], &mut cells)?.len();
    let headings: Vec<_> = cells.iter().map(|cell| cell.clone().map(|cell| &text[cell])).collect::<Option<_>>()?;
    headings.iter().all(|heading| is_heading(heading)).then_some(())?;
    let hints: Vec<_> = headings.into_iter().map(hint_of).collect();

    let listed = after_rows_key(&text[end..]);
    // Programs are full of pairs, such as a field's name and its label.
    let form = if hints.len() > 2 || listed.is_some() { ValueForm::Quoted } else { ValueForm::Literal };
    let mut next = listed.or_else(|| after_comma(&text[end..]));
    while let Some(row @ [b'[' | b'(', ..]) = next {
        // A row that is cut off has used up the rest, which is then not read again for each heading in it.
        let rest = split_row(text, row, &mut cells).unwrap_or_default();
        // A spreadsheet leaves out the empty cells at a row's end.
        let secrets = cells.iter().zip(&hints).filter_map(|(cell, hint)| cell.clone().zip(*hint));
        found.extend(secrets.map(|(value, hint)| Setting { value, hint, form }));
        (end, next) = (text.len() - rest.len(), after_comma(rest));
    }
    Some(end)
}

fn after_comma(text: &[u8]) -> Option<&[u8]> {
    after_space(text).strip_prefix(b",").map(after_space)
}

/// Returns the first row of a list of lists that is a later member of the same object, as in `, "rows": [[`.
fn after_rows_key(text: &[u8]) -> Option<&[u8]> {
    after_quote(after_comma(text)?)?;
    let gap = prefix_while(text, LONGEST_GAP, |byte| byte != b'}');
    memchr::memchr_iter(b':', gap).find_map(|at| {
        let rows = after_space(after_space(&text[at + 1..]).strip_prefix(b"[")?);
        matches!(rows, [b'[' | b'(', ..]).then_some(rows)
    })
}

/// Replaces `cells` with the places in `text` of the strings in the list that starts `row`, and `None` for its other
/// items. Returns what follows the list.
fn split_row<'a>(text: &[u8], row: &'a [u8], cells: &mut Vec<Option<Range<usize>>>) -> Option<&'a [u8]> {
    cells.clear();
    let [b'[' | b'(', items @ ..] = row else { return None };
    let mut rest = after_space(items);
    while !matches!(rest, [b']' | b')', ..]) {
        let (item, after) = rest.split_at(item_length(rest)?);
        cells.push(quoted(item).map(|(value, length, _)| span_in(text, &value[..length])));
        rest = after_comma(after).unwrap_or(after);
    }
    Some(&rest[1..])
}

/// Measures an item up to the comma or bracket that ends it. It may hold strings and lists of its own.
fn item_length(text: &[u8]) -> Option<usize> {
    let (mut depth, mut open_quote, mut is_escaped) = (0_usize, None, false);
    text.iter().take(LONGEST_CELL).position(|&byte| {
        match (open_quote, byte) {
            (Some(_), _) if is_escaped => is_escaped = false,
            (Some(_), b'\\') => is_escaped = true,
            (Some(quote), _) => open_quote = (byte != quote).then_some(quote),
            (None, b'"' | b'\'') => open_quote = Some(byte),
            (None, b',' | b']' | b')') if depth == 0 => return true,
            (None, b'[' | b'(' | b'{') => depth += 1,
            (None, b']' | b')' | b'}') => depth = depth.saturating_sub(1),
            (None, _) => {}
        }
        false
    })
}
