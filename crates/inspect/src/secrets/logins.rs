//! Finds passwords that have no name, and are known by their place.

use std::ops::Range;

use memchr::memmem;

use super::bytes::{LONGEST_WORD, is_line_end, prefix_while, rest_of_line, span_in, suffix_while};
use super::values::{has, is_name, is_random};

/// Finds the password of `scheme://user:password@host`, with `start` just after the slashes.
pub fn in_url(text: &[u8], start: usize) -> Option<Range<usize>> {
    let authority = prefix_while(&text[start..], LONGEST_WORD, |byte| {
        byte.is_ascii_graphic() && !matches!(byte, b'/' | b'"' | b'\'' | b'<' | b'>' | b'`' | b'\\')
    });
    let credentials = &authority[..authority.iter().rposition(|&byte| byte == b'@')?];
    let colon = credentials.iter().position(|&byte| byte == b':');
    // A token may stand in the user's place, with no password or a fixed word for one.
    let user = &credentials[..colon.unwrap_or(credentials.len())];
    if user.len() >= 20 && is_random(user) && credentials.len() - user.len() < 16 {
        return Some(start..start + credentials.len());
    }
    let colon = colon?;
    // JDBC's `sqlserver://host:1433;user=ada@corp` has settings there.
    let has_settings = credentials.contains(&b';')
        && credentials[colon..]
            .split(|&byte| byte == b';')
            .next()
            .is_some_and(|port| port[1..].iter().all(u8::is_ascii_digit));
    (!has_settings).then_some(start + colon + 1..start + credentials.len())
}

/// Finds the password of Go's `user:password@tcp(host)`, with `end` at the `@`.
pub fn in_dsn(text: &[u8], end: usize) -> Option<Range<usize>> {
    let word = suffix_while(&text[..end], 128, |byte| byte.is_ascii_graphic() && !b"\"'`".contains(&byte));
    let colon = memchr::memchr_iter(b':', word).find(|&at| !word[at..].starts_with(b"://"))?;
    Some(end - word.len() + colon + 1..end)
}

/// Finds the password of curl's `-u user:password` or Oracle's `thin:user/password@host`. `start` is at the user.
pub fn after_user(text: &[u8], start: usize, separator: u8, ends: &[u8]) -> Option<Range<usize>> {
    let start = start + prefix_while(&text[start..], 1, |byte| b"\"'".contains(&byte)).len();
    let user = prefix_while(&text[start..], 64, |byte| {
        byte.is_ascii_alphanumeric() || (b"_-.@".contains(&byte) && !ends.contains(&byte))
    });
    let rest = text[start + user.len()..]
        .strip_prefix(&[separator])
        .filter(|_| user.first().is_some_and(u8::is_ascii_alphabetic))?;
    let password =
        prefix_while(rest, 128, |byte| byte.is_ascii_graphic() && !b"\"'`\\".contains(&byte) && !ends.contains(&byte));
    // Docker's `-u user:group`.
    let line = suffix_while(&text[..start], 200, |byte| byte != b'\n');
    let is_login =
        separator != b':' || memmem::find(line, b"curl").is_some() || line.trim_ascii_start().starts_with(b"-");
    let start = text.len() - rest.len();
    (is_login && password != user).then_some(start..start + password.len())
}

/// Finds the password of SQL's `IDENTIFIED BY 'password'`, perhaps with a plugin's name before the `BY` at `anchor`.
pub fn in_grant(text: &[u8], anchor: Range<usize>) -> Option<Range<usize>> {
    let length = text[anchor.end..].iter().take(128).position(|&byte| byte == b'\'')?;
    has(suffix_while(&text[..anchor.start], 48, |byte| byte != b'\n'), "IDENTIFIED")
        .then(|| anchor.end..anchor.end + length)
}

/// Finds the passwords in a `line` such as `user ada on >password +@all`, or in the same rules after `ACL SETUSER`.
pub fn in_redis_acl(text: &[u8], line: Range<usize>) -> Vec<Range<usize>> {
    let words = text[line].split(|byte| !byte.is_ascii_graphic() || b"\"'`\\".contains(byte));
    let rules = words.skip_while(|word| *word != b"user" && !word.eq_ignore_ascii_case(b"setuser"));
    rules.filter_map(|rule| rule.strip_prefix(b">")).map(|password| span_in(text, password)).collect()
}

/// Finds the password in a `line` of Postfix's `sasl_passwd`: `[mail.test]:587 user:password`.
pub fn in_sasl_passwd(text: &[u8], line: Range<usize>) -> Vec<Range<usize>> {
    let line = &text[line];
    let (host, login) = line.split_at(line.iter().position(u8::is_ascii_whitespace).unwrap_or(0));
    let [user, password] = login.trim_ascii().splitn(2, |&byte| byte == b':').collect::<Vec<_>>()[..] else {
        return Vec::new();
    };
    let is_entry = host.iter().any(|byte| b"[.@".contains(byte)) && !user.iter().any(u8::is_ascii_whitespace);
    Vec::from_iter(is_entry.then(|| span_in(text, password)))
}

/// Finds the password in a `line` of PgBouncer's `userlist.txt`: `"user" "password"`.
pub fn in_userlist(text: &[u8], line: Range<usize>) -> Vec<Range<usize>> {
    let parts: Vec<_> = text[line].splitn(4, |&byte| byte == b'"').collect();
    let [b"", _, b" " | b"\t", rest] = parts[..] else { return Vec::new() };
    Vec::from_iter(memchr::memrchr(b'"', rest).map(|end| span_in(text, &rest[..end])))
}

/// Finds the passwords of a text that is a `.pgpass` from its first line on, whatever its ports.
pub fn in_pgpass_file(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut next = 0;
    let lines = text[..text.len().min(8 * LONGEST_WORD)].split_inclusive(|&byte| byte == b'\n').map(move |line| {
        next += line.len();
        (next - line.len(), line)
    });
    let entry = |(start, line): (usize, &[u8])| in_pgpass(text, start + memchr::memchr(b':', line)?);
    // Most texts are ruled out by their first word.
    let first = prefix_while(text, 255, |byte| byte.is_ascii_alphanumeric() || b"_-.*".contains(&byte));
    let could_be = text.starts_with(b"#") || text.get(first.len()) == Some(&b':');
    could_be
        .then(|| lines.filter(|(_, line)| !line.starts_with(b"#") && line.len() > 2).map_while(entry))
        .into_iter()
        .flatten()
}

/// Finds the password of `host:port:database:user:password`, with `colon` at the one before the port.
pub fn in_pgpass(text: &[u8], colon: usize) -> Option<Range<usize>> {
    let is_field = |field: &[u8]| field == b"*" || (!field.is_empty() && is_name(field));
    let host = suffix_while(&text[..colon], 255, |byte| byte.is_ascii_alphanumeric() || b"_-.*/".contains(&byte));
    let line = prefix_while(&text[colon + 1..], LONGEST_WORD, |byte| byte.is_ascii_graphic() && byte != b'"');
    let line = &line[..memmem::find(line, b"\\n").unwrap_or(line.len())];
    let [port, database, user, password] = line.splitn(4, |&byte| byte == b':').collect::<Vec<_>>()[..] else {
        return None;
    };
    let end = colon + 1 + line.len();
    // An IPv6 address, or a time, has the same colons.
    let is_hex = |field: &[u8]| field.iter().all(u8::is_ascii_hexdigit);
    let fits = !host.is_empty()
        && (port == b"*" || port.iter().all(u8::is_ascii_digit))
        && is_field(database)
        && is_field(user)
        && !(is_hex(database) && is_hex(user))
        && !text[..colon - host.len()].ends_with(b"::")
        && (is_line_end(&text[end..]) || text[end] == b'"');
    fits.then_some(end - password.len()..end)
}

/// Returns the values under `data` or `stringData` in the YAML document whose `kind: Secret` is at `anchor`, and where
/// that document ends. The search goes no further back than `floor`.
pub fn in_kubernetes_secret(text: &[u8], anchor: Range<usize>, floor: usize) -> (Vec<Range<usize>>, usize) {
    let indent = suffix_while(&text[..anchor.start], 16, |byte| byte == b' ').len();
    if !is_line_end(&text[anchor.end..]) {
        return (Vec::new(), floor);
    }
    let depth = |line: &[u8]| prefix_while(line, 64, |byte| byte == b' ').len();
    let is_border = |line: &[u8]| {
        line.starts_with(b"---")
            || (!line.trim_ascii().is_empty() && depth(line) < indent)
            || line.get(indent..).is_some_and(|line| line.starts_with(b"kind:"))
    };
    let is_newline = |byte: &u8| *byte == b'\n';
    let line_start = (anchor.start - indent).max(floor);
    let above = text[floor..line_start].split_inclusive(is_newline).rev().take_while(|line| !is_border(line));
    let mut at = line_start - above.map(<[u8]>::len).sum::<usize>();
    let (mut values, mut is_in_data) = (Vec::new(), false);
    for line in text[at..].split_inclusive(is_newline) {
        if at > anchor.start && is_border(line) {
            break;
        } else if depth(line) <= indent && !line.trim_ascii().is_empty() {
            is_in_data = matches!(line.trim_ascii(), b"data:" | b"stringData:");
        } else if let Some(colon) = memmem::find(rest_of_line(line), b": ").filter(|_| is_in_data) {
            let value = line[colon + 2..].trim_ascii_end();
            let quote = usize::from(matches!(value, [b'"', .., b'"'] | [b'\'', .., b'\'']));
            values.push(at + colon + 2 + quote..at + colon + 2 + value.len() - quote);
        }
        at += line.len();
    }
    (values, at)
}
