//! Judges a setting that is only called `key`, or `maps_key`. Such a name usually means an index or an identifier, so
//! the syntax or the enclosing section has to say more.

use super::extent::{after_quote, element, quoted, unquoted};
use super::{Setting, ValueForm};
use crate::secrets::bytes::{after_blanks, is_base64, is_line_end, prefix_while, span_in, suffix_while};
use crate::secrets::names::{NameHint, is_plain_key, key_in_section};

/// No shorter value is taken for a key.
const SHORTEST: usize = 16;

/// How far back the name of the enclosing section is sought.
const SECTION_BYTES: usize = 400;

/// Returns the setting called `name`, which stands between `before` and `rest` in `text`.
pub fn setting(text: &[u8], before: &[u8], name: &[u8], rest: &[u8]) -> Option<Setting> {
    // Names such as `keyword` and `author` get here too.
    name.last_chunk::<3>().filter(|ending| ending.eq_ignore_ascii_case(b"key"))?;
    match (before, rest) {
        ([.., b'<'], [b'>', content @ ..]) => return in_element(text, before, name, content),
        ([.., b'?' | b'&'] | [.., b'&', b'a', b'm', b'p', b';'], [b'=', value @ ..]) if name == b"key" => {
            return in_query(text, value);
        }
        _ => {}
    }
    let closed = after_quote(rest);
    // .NET's `<add key="Jwt:Key" value="…"/>`.
    let after_name = closed.map_or(rest, |rest| rest.strip_prefix(b" value").unwrap_or(rest));
    let [sign @ (b'=' | b':'), value @ ..] = after_blanks(after_name) else { return None };
    let value = after_blanks(value);
    // Nearly every `key` of a program is set to a short name or an expression.
    if after_quote(value).is_none() && prefix_while(value, SHORTEST, is_in_key).len() < SHORTEST {
        return None;
    }
    let quoted_value = quoted(value);
    let (value, length, _) = quoted_value.unwrap_or_else(|| (value, unquoted(value, b"", false, 0), ValueForm::Line));
    if length < SHORTEST || !is_plain_key(name) {
        return None;
    }
    let is_one_run = value[..length].iter().all(|&byte| is_in_key(byte));
    let after = after_blanks(after_quote(&value[length..]).unwrap_or(&value[length..]));
    let before = before.strip_suffix(b"export ").unwrap_or(before);
    let lead = suffix_while(before, 64, |byte| byte.is_ascii_digit() || b" \t+-".contains(&byte));
    let is_alone = closed.is_none()
        && matches!(before[..before.len() - lead.len()], [] | [.., b'\n'])
        && (is_line_end(after) || after.starts_with(b"#"));
    let section = (quoted_value.is_some() || is_alone).then(|| section_name(before, is_alone, *sign)).flatten();
    let hint = match section.and_then(key_in_section) {
        Some(NameHint::SigningKey) if quoted_value.is_some() || *sign == b':' || is_one_run => NameHint::SigningKey,
        Some(_) if is_one_run => NameHint::Maybe,
        // Services answer with records whose `key` is an identifier, in JSON or with a UUID.
        _ if *sign == b':' && is_uuid(&value[..length]) => return None,
        // Programs indent their assignments, and a key in one is nearly always a test vector.
        _ if *sign == b'=' && quoted_value.is_some() && is_indented(lead) => return None,
        _ if is_alone && is_one_run => NameHint::Maybe,
        _ => return None,
    };
    let start = text.len() - value.len();
    Some(Setting { value: start..start + length, hint, form: ValueForm::Quoted })
}

/// Reads the `content` of the inner element of `<Jwt><Key>`.
fn in_element(text: &[u8], before: &[u8], name: &[u8], content: &[u8]) -> Option<Setting> {
    let (value, length, form) = element(content).filter(|(_, length, _)| *length >= SHORTEST && is_plain_key(name))?;
    let near = &before[before.len().saturating_sub(SECTION_BYTES)..];
    let (mut tags, mut depth) = (near.rsplit(|&byte| byte == b'<').skip(1), 0);
    let parent = tags.find(|tag| {
        depth += match tag.trim_ascii_end() {
            [b'/', ..] => 1,
            [b'!', ..] | [.., b'/', b'>'] => 0,
            _ => -1,
        };
        depth < 0
    })?;
    let hint = key_in_section(prefix_while(parent, 48, |byte| byte.is_ascii_alphanumeric() || byte == b'_'))?;
    Some(Setting { value: span_in(text, &value[..length]), hint, form })
}

/// Reads the `value` of an address's `?key=`. A UUID or a path there names a record.
fn in_query(text: &[u8], value: &[u8]) -> Option<Setting> {
    let key = prefix_while(value, 128, |byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_');
    let is_whole = !matches!(value[key.len()..], [b'/' | b'%' | b'+', ..] | [b'.', b'a'..=b'z', ..]) && key.len() < 128;
    let setting = Setting { value: span_in(text, key), hint: NameHint::Maybe, form: ValueForm::Literal };
    (is_whole && !is_uuid(key)).then_some(setting)
}

fn is_in_key(byte: u8) -> bool {
    is_base64(byte) || byte == b'-' || byte == b'_'
}

fn is_uuid(value: &[u8]) -> bool {
    value.split(|&byte| byte == b'-').map(<[u8]>::len).eq([8, 4, 4, 4, 12])
}

fn is_indented(lead: &[u8]) -> bool {
    lead.ends_with(b" ") || (lead.ends_with(b"\t") && !lead.iter().any(u8::is_ascii_digit))
}

/// Returns the name of the object, YAML block or INI section that the setting after `before` belongs to.
fn section_name(before: &[u8], is_alone: bool, sign: u8) -> Option<&[u8]> {
    let near = &before[before.len().saturating_sub(SECTION_BYTES)..];
    let mut lines = near.rsplit(|&byte| byte == b'\n');
    let heading = match near {
        // .NET's `Jwt:Key`.
        [.., letter, b':'] if letter.is_ascii_alphabetic() => near,
        _ if !is_alone => &near[..memchr::memrchr2(b'{', b'}', near).filter(|&at| near[at] == b'{')?],
        _ if sign == b'=' => lines.find(|line| line.starts_with(b"["))?,
        _ => {
            let indent = |line: &[u8]| line.len() - after_blanks(line).len();
            let own = indent(lines.next()?);
            lines.find(|line| indent(line) < own && !line.trim_ascii().is_empty())?
        }
    };
    let signs = suffix_while(heading, 32, |byte| byte.is_ascii_whitespace() || b"\"'\\:=]".contains(&byte));
    Some(suffix_while(&heading[..heading.len() - signs.len()], 48, |byte| byte.is_ascii_alphanumeric() || byte == b'_'))
}
