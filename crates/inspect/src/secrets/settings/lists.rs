//! Finds the values of a list or table whose name says that they are secrets, such as `api_keys`.

use super::ValueForm;
use super::extent::{ValueExtent, after_quote, quoted, unquoted};
use crate::secrets::bytes::{after_blanks, after_space, is_line_end, prefix_while, rest_of_line, suffix_while};
use crate::secrets::names::names_property;

/// Keeps a text full of such names linear.
const MOST_ITEMS: usize = 1024;

/// Returns the values of the list whose name stands between `before` and `rest`.
/// Only a plural name speaks for the entries of a table.
pub fn items<'a>(before: &[u8], rest: &'a [u8], is_plural: bool) -> Vec<ValueExtent<'a>> {
    let lead = || suffix_while(before, 64, |byte| b" \"'-[".contains(&byte));
    let starts_line = || matches!(before[..before.len() - lead().len()], [] | [.., b'\n']);
    match after_blanks(after_quote(rest).unwrap_or(rest)) {
        [b']', rest @ ..] if is_plural && starts_line() && lead() == b"[" && is_line_end(rest) => {
            on_lines(rest, true, |line| !line.starts_with(b"["))
        }
        [sign @ (b':' | b'='), rest @ ..] => match after_blanks(rest) {
            [b'[', rest @ ..] => in_brackets(rest),
            [b'{', rest @ ..] if is_plural => in_brackets(rest),
            [b'\n' | b'\r' | b'#', ..] if *sign == b':' && starts_line() => {
                let indent = prefix_while(lead(), 64, |byte| byte == b' ' || byte == b'-').len();
                on_lines(rest, is_plural, |line| {
                    let text = after_blanks(line);
                    line.len() - text.len() + usize::from(text.starts_with(b"- ")) > indent
                })
            }
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

/// Reads a YAML block or an INI section, from the line after the one in which `rest` starts.
fn on_lines(rest: &[u8], has_entries: bool, belongs: impl Fn(&[u8]) -> bool) -> Vec<ValueExtent<'_>> {
    let lines = memchr::memchr_iter(b'\n', rest).take(MOST_ITEMS).map(|at| &rest[at + 1..]);
    let lines = lines.filter(|line| !matches!(after_blanks(line), [] | [b'\n' | b'\r' | b'#' | b';', ..]));
    let values = lines.take_while(|line| belongs(line)).map(after_blanks).map_while(|line| {
        let listed = line.strip_prefix(b"- ").map(after_blanks);
        let (name, (value, length, _), after) = item(listed.or(has_entries.then_some(line))?, b"");
        let is_alone = matches!(rest_of_line(after), [] | [b'#', ..]);
        let is_item = name.map_or(listed.is_some(), |name| has_entries && !names_property(name));
        Some((is_alone && is_item).then_some((value, length, ValueForm::Line)))
    });
    values.flatten().collect()
}

/// Reads an array or a table of JSON, TOML, YAML or a program, as far as it holds plain values.
fn in_brackets(mut rest: &[u8]) -> Vec<ValueExtent<'_>> {
    let mut values = Vec::new();
    for _ in 0..MOST_ITEMS {
        let (name, value, after) = item(after_space(rest), b",[]{}(");
        // It could open another list, whose items would then be read twice.
        if value.0[..value.1].iter().any(|byte| b"[{".contains(byte)) {
            break;
        }
        values.extend(name.is_none_or(|name| !names_property(name)).then_some(value));
        let Some(next) = after.strip_prefix(b",") else { break };
        rest = next;
    }
    values
}

/// Reads a value. Returns it with its name, if it has one, and the text after it.
fn item<'a>(text: &'a [u8], ends: &[u8]) -> (Option<&'a [u8]>, ValueExtent<'a>, &'a [u8]) {
    let word = after_quote(text).unwrap_or(text);
    let name = prefix_while(word, 64, |byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    let after_name = &word[name.len()..];
    let closed = if word.len() < text.len() { after_quote(after_name) } else { Some(after_name) };
    let (name, text) = match closed.map(after_blanks) {
        // Base64 ends with its `=`.
        Some([b':' | b'=', rest @ ..]) if !matches!(rest, [] | [b'=' | b'\n' | b'\r' | b',' | b']', ..]) => {
            (Some(name), after_blanks(rest))
        }
        _ => (None, text),
    };
    let (value, length, form) = match quoted(text) {
        Some((value, length, _)) => (value, length, ValueForm::Literal),
        None => (text, unquoted(text, ends, false, 0), ValueForm::Inline),
    };
    (name, (value, length, form), after_blanks(after_quote(&value[length..]).unwrap_or(&value[length..])))
}
