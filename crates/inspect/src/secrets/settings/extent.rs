//! Finds where a value ends: at a quote, a tag, a space or the end of its line.

use super::ValueForm;
use crate::secrets::bytes::{
    LONGEST_WORD, after_blanks, after_space, is_base64, is_line_end, prefix_while, rest_of_line, suffix_while,
};

/// The text from a value's start on, the value's length, and its form.
pub type ValueExtent<'a> = (&'a [u8], usize, ValueForm);

pub fn after_quote(text: &[u8]) -> Option<&[u8]> {
    match text {
        [b'"' | b'\'', rest @ ..] | [b'\\', b'"', rest @ ..] => Some(rest),
        _ => None,
    }
}

pub fn quoted(text: &[u8]) -> Option<ValueExtent<'_>> {
    let text = text.strip_prefix(b"b").filter(|rest| after_quote(rest).is_some()).unwrap_or(text);
    let (quote, value) = match text {
        [b'"', b'"', b'"', ..] | [b'\'', b'\'', b'\'', ..] => text.split_at(3),
        _ => text.split_at(text.len() - after_quote(text)?.len()),
    };
    let mut length = prefix_while(value, 32 * LONGEST_WORD, is_base64).len();
    let limit = length + LONGEST_WORD;
    while length < limit {
        length += match value.get(length..)? {
            [b'\'', b'\'', ..] if quote == b"'" && length > 0 => 2,
            rest if rest.starts_with(quote) => return Some((value, length, ValueForm::Quoted)),
            [] | [b'\n', ..] => return None,
            [b'\\', b'\\', b'\\', b'"', ..] if quote == b"\\\"" => 4,
            [b'\\', ..] if quote != b"'" => 2,
            _ => 1,
        };
    }
    None
}

/// Reads the value after a type, as in `API_KEY: &str = "value"`.
pub fn typed(text: &[u8]) -> Option<ValueExtent<'_>> {
    let kind = prefix_while(text, 24, |byte| byte.is_ascii_alphabetic() || b"&'[] ".contains(&byte));
    quoted(after_blanks(text[kind.len()..].strip_prefix(b"=")?))
}

/// Measures a value that ends with its line, at a comment, at one of `ends` or, unless it `has_spaces`, at a
/// space. The first `known` bytes belong to it.
pub fn unquoted(text: &[u8], ends: &[u8], has_spaces: bool, known: usize) -> usize {
    let start = known + prefix_while(&text[known..], 32 * LONGEST_WORD, is_base64).len();
    let limit = text.len().min(start + LONGEST_WORD);
    let is_end = |&at: &usize| match &text[at..] {
        [b'\\', b'n' | b'r' | b'"', ..] | [b' ', b'#', ..] => true,
        [b' ', ..] => !has_spaces,
        rest => rest[0].is_ascii_control() || ends.contains(&rest[0]),
    };
    // A value that is cut off must not end inside a character.
    let end = (start..limit).find(is_end).unwrap_or_else(|| {
        limit - suffix_while(&text[..limit], LONGEST_WORD, |byte| limit < text.len() && !byte.is_ascii()).len()
    });
    text[..end].trim_ascii_end().len()
}

/// Reads the content of an XML element.
pub fn element(text: &[u8]) -> Option<ValueExtent<'_>> {
    let text = after_space(text);
    if let Some(data) = text.strip_prefix(b"<![CDATA[") {
        return Some((data, memchr::memmem::find(rest_of_line(data), b"]]>")?, ValueForm::Config));
    }
    let value = prefix_while(text, LONGEST_WORD, |byte| byte != b'<');
    let length = value.trim_ascii_end().len();
    (text[value.len()..].starts_with(b"</") && !value[..length].contains(&b'\n')).then_some((
        text,
        length,
        ValueForm::Config,
    ))
}

/// Reads the first line of a YAML block, after its `|` or `>`.
pub fn block(text: &[u8]) -> Option<ValueExtent<'_>> {
    let text = text.strip_prefix(b"-").unwrap_or(text);
    let value = after_blanks(text.strip_prefix(b"\n").or(text.strip_prefix(b"\r\n"))?);
    Some((value, unquoted(value, b"", true, 0), ValueForm::Quoted))
}

/// Reads a value alone on the line below its name. A nested table has a colon there, and a list a dash.
pub fn on_next_line(text: &[u8]) -> Option<ValueExtent<'_>> {
    let value = after_space(text);
    let (value, length, form) =
        quoted(value).unwrap_or_else(|| (value, unquoted(value, b":", false, 0), ValueForm::Inline));
    let after = after_blanks(after_quote(&value[length..]).unwrap_or(&value[length..]));
    let form = if form == ValueForm::Quoted { ValueForm::Literal } else { form };
    (is_line_end(after) || after.starts_with(b",")).then_some((value, length, form))
}

/// Reads the `value` that comes first in an object or a YAML block, as in Azure's parameters and Helm's values.
pub fn wrapped(text: &[u8]) -> Option<ValueExtent<'_>> {
    let inside = after_space(text.strip_prefix(b"{").or(is_line_end(text).then_some(text))?);
    let value = after_blanks(inside.strip_prefix(b"\"value\":").or(inside.strip_prefix(b"value:"))?);
    let plain = || (value, unquoted(value, b"", false, 0), ValueForm::Inline);
    Some(quoted(value).map_or_else(plain, |(value, length, _)| (value, length, ValueForm::Literal)))
}

/// Measures a leading `Bearer `, `Basic ` or the like.
pub fn scheme_length(value: &[u8]) -> usize {
    let scheme = prefix_while(value, 12, |byte| byte.is_ascii_alphabetic() || byte == b'-').len();
    if scheme > 0 && value.get(scheme) == Some(&b' ') { scheme + 1 } else { 0 }
}
