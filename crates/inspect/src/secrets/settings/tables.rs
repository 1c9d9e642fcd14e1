//! Finds the cells under a heading such as `password`: in CSV, in TSV, in the tables that databases print, and in
//! the rows that SQL inserts.

use std::ops::Range;

use super::extent::quoted;
use super::{Setting, ValueForm};
use crate::secrets::bytes::{after_blanks, after_space, prefix_while, suffix_while};
use crate::secrets::names::{NameHint, hint_of};

pub const LONGEST_HEADER: usize = 1024;

/// A table ends after this many rows in a row that do not have the header's number of cells.
const MOST_ODD_ROWS: usize = 3;

/// The first row of a table that has a secret column.
#[derive(Debug, Clone)]
pub struct TableHeader {
    delimiter: u8,
    width: usize,
    secret_columns: Vec<(usize, NameHint)>,
}

impl TableHeader {
    /// Reads the first line of a CSV or TSV file.
    pub fn of_file(start: &[u8]) -> Option<Self> {
        let (line, mut cells) = (prefix_while(start, LONGEST_HEADER, |byte| byte != b'\n'), Vec::new());
        let delimiter = *line.iter().find(|byte| b",;\t".contains(byte))?;
        split_row(line, 0, delimiter, &mut cells);
        Self::of_cells(line, &cells, delimiter)
    }

    /// Returns the secret columns' cells in each line of `text` that could be a row of this table.
    pub fn cells_in(&self, text: &[u8]) -> Vec<Setting> {
        let (mut found, mut cells, mut next) = (Vec::new(), Vec::new(), 0);
        while next < text.len() {
            next = split_row(text, next, self.delimiter, &mut cells) + 1;
            if cells.len() == self.width {
                found.extend(self.secret_cells(&cells));
            }
        }
        found
    }

    fn of_cells(text: &[u8], cells: &[Range<usize>], delimiter: u8) -> Option<Self> {
        let headings = || cells.iter().map(|cell| &text[cell.clone()]).enumerate();
        // The first cell may start with a line number, or stand empty above the numbers of the rows.
        let is_header = headings().all(|(column, heading)| match column {
            0 if heading.is_empty() => delimiter != b'\t',
            0 => is_heading(heading) || heading[0].is_ascii_digit(),
            _ => is_heading(heading),
        });
        let secret_columns: Vec<_> = headings().filter_map(|(column, name)| Some((column, hint_of(name)?))).collect();
        (is_header && !secret_columns.is_empty()).then_some(Self { delimiter, width: cells.len(), secret_columns })
    }

    fn secret_cells(&self, row: &[Range<usize>]) -> impl Iterator<Item = Setting> {
        let filled = self.secret_columns.iter().filter(|(column, _)| row[*column].len() >= 4);
        filled.map(|&(column, hint)| {
            // Documentation draws tables too, with words such as "Supported" under "Password".
            let is_plain_data = hint == NameHint::Password && self.delimiter != b'|';
            let form = if is_plain_data { ValueForm::Config } else { ValueForm::Quoted };
            Setting { value: row[column].clone(), hint, form }
        })
    }
}

/// Returns the character between cells, if the word at `name` ends a cell of a table's header.
///
/// Every `key,` and `token;` of a program gets here, so this looks only at the nearest bytes.
pub fn delimiter_around(text: &[u8], name: Range<usize>) -> Option<u8> {
    let rest = &text[name.end..];
    match rest.strip_prefix(b"\"").unwrap_or(rest) {
        [delimiter @ (b',' | b';' | b'\t'), next, ..] if next.is_ascii_alphabetic() || *next == b'"' => {
            Some(*delimiter)
        }
        [b',', b'0'..=b'9', ..] => Some(b','),
        rest => match after_blanks(rest) {
            [b'|', next, ..] if *next != b'|' => Some(b'|'),
            [b'\n' | b'\r', ..] => {
                let before = &text[..name.start];
                let cell = suffix_while(before, 40, |byte| byte.is_ascii_alphanumeric() || b" _-.\"".contains(&byte));
                let delimiter = *before[..before.len() - cell.len()].last()?;
                (delimiter == b'|' || (b",;\t".contains(&delimiter) && !cell.starts_with(b" "))).then_some(delimiter)
            }
            _ => None,
        },
    }
}

/// Adds the cells of each secret column to `found`, if the line around `at` is a header. Returns how far it has read.
pub fn read(text: &[u8], at: usize, delimiter: u8, found: &mut Vec<Setting>) -> usize {
    let start = at - suffix_while(&text[..at], LONGEST_HEADER, |byte| byte != b'\n').len();
    let end = at + prefix_while(&text[at..], LONGEST_HEADER, |byte| byte != b'\n').len();
    if end - start >= LONGEST_HEADER {
        return end;
    }
    let mut cells = Vec::new();
    split_row(&text[..end], start, delimiter, &mut cells);
    // A table of settings has a name and its value in each row.
    if let [name, value] = &cells[..]
        && is_heading(&text[name.clone()])
        && let Some(hint) = hint_of(&text[name.clone()])
    {
        found.push(Setting { value: value.clone(), hint, form: ValueForm::Inline });
    }
    let Some(header) = TableHeader::of_cells(text, &cells, delimiter) else { return end };
    let (mut next, mut odd_rows) = (end + 1, MOST_ODD_ROWS - 1);
    let mut table_end = end;
    while next < text.len() && odd_rows < MOST_ODD_ROWS {
        let row = next..split_row(text, next, delimiter, &mut cells);
        next = row.end + 1;
        let line = text[row.clone()].trim_ascii();
        if line.is_empty() {
            break;
        } else if line.iter().all(|byte| b"-=+|: ".contains(byte)) {
            continue;
        } else if cells.len() != header.width {
            odd_rows += 1;
            continue;
        }
        (odd_rows, table_end) = (0, row.end);
        found.extend(header.secret_cells(&cells));
    }
    table_end
}

/// Returns the strings for each secret column of the `INSERT` whose table is named at `start`, and how far it has read.
pub fn inserted(text: &[u8], start: usize) -> (Vec<Setting>, usize) {
    let head = prefix_while(&text[start..], LONGEST_HEADER, |byte| !b");".contains(&byte));
    let names = head.splitn(2, |&byte| byte == b'(').nth(1).unwrap_or_default();
    let columns: Vec<_> = names.split(|&byte| byte == b',').map(hint_of).collect();
    let (mut found, mut at, mut column, mut depth) = (Vec::new(), start + head.len() + 1, 0, 0_usize);
    let has_values = |rest: &[u8]| after_space(rest).get(..6).is_some_and(|word| word.eq_ignore_ascii_case(b"values"));
    if columns.iter().all(Option::is_none) || !text.get(at..).is_some_and(has_values) {
        return (found, at - 1);
    }
    at = text.len() - after_space(&text[at..]).len() + 6;
    while let Some(&byte) = text.get(at) {
        match byte {
            b'(' if depth == 0 => (column, depth) = (0, 1),
            b'(' => depth += 1,
            b')' if depth > 0 => depth -= 1,
            b',' => column += usize::from(depth == 1),
            b'\'' if depth > 0 => {
                let Some((_, length, _)) = quoted(&text[at..]) else { break };
                // A function's later arguments, as in `crypt('…', 'bf')`, are no passwords.
                let hint = columns.get(column).copied().flatten().filter(|_| depth == 1 || text[at - 1] == b'(');
                found.extend(hint.map(|hint| Setting {
                    value: at + 1..at + 1 + length,
                    hint,
                    form: ValueForm::Literal,
                }));
                at += length + 1;
            }
            _ if depth == 0 && !byte.is_ascii_whitespace() => break,
            _ => {}
        }
        at += 1;
    }
    (found, at)
}

pub fn is_heading(cell: &[u8]) -> bool {
    let is_letter = |byte: &u8| byte.is_ascii_alphabetic() || !byte.is_ascii() || *byte == b'_';
    cell.len() <= 64
        && cell.first().is_some_and(is_letter)
        && cell.iter().all(|byte| is_letter(byte) || byte.is_ascii_digit() || b" -./".contains(byte))
}

/// Replaces `cells` with those of the row at `start`, without their quotes and padding. Returns where the row ends.
fn split_row(text: &[u8], mut start: usize, delimiter: u8, cells: &mut Vec<Range<usize>>) -> usize {
    cells.clear();
    if delimiter == b'|' && text[start..].starts_with(b"|") {
        start += 1;
    }
    loop {
        let quoted = if delimiter == b'|' { None } else { quoted_cell(text, start) };
        let from = quoted.as_ref().map_or(start, |cell| cell.end);
        let end = memchr::memchr2(delimiter, b'\n', &text[from..]).map_or(text.len(), |length| from + length);
        let is_last = text.get(end) != Some(&delimiter);
        let plain = text[start..end].trim_ascii_start();
        let plain = end - plain.len()..end - plain.len() + plain.trim_ascii_end().len();
        // A drawn table may close each row with a bar.
        if !(is_last && delimiter == b'|' && plain.is_empty()) {
            cells.push(quoted.unwrap_or(plain));
        }
        if is_last {
            return end;
        }
        start = end + 1;
    }
}

/// Returns the inside of the quoted cell at `start`, which may hold delimiters, line breaks and doubled quotes.
fn quoted_cell(text: &[u8], start: usize) -> Option<Range<usize>> {
    let inside = text[start..].strip_prefix(b"\"")?;
    let mut quotes = memchr::memchr_iter(b'"', &inside[..inside.len().min(8 * LONGEST_HEADER)]);
    while let Some(at) = quotes.next() {
        if inside.get(at + 1) != Some(&b'"') {
            return Some(start + 1..start + 1 + at);
        }
        quotes.next();
    }
    None
}
