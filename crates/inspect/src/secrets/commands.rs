//! Finds a password that a command line gives without naming it, as in `mysql -pPASSWORD`.

use std::ops::Range;

use super::bytes::{after_blanks, line_around, prefix_while, span_in, suffix_while};
use super::logins::after_user;

const LONGEST: usize = 128;

/// Returns the value of the option at `anchor`, such as ` -p`, if the command's program reads it as a password.
pub fn password_after(text: &[u8], anchor: Range<usize>) -> Option<Range<usize>> {
    let (option, is_spaced) = (text[anchor.start + 2], text[anchor.start + 3..].starts_with(b" "));
    let mut start = anchor.start + 3 + usize::from(is_spaced);
    let quote = text.get(start).copied().filter(|byte| b"\"'".contains(byte));
    start += usize::from(quote.is_some());
    let value = prefix_while(&text[start..], LONGEST, |byte| match quote {
        Some(quote) => byte != quote && byte != b'\\' && !byte.is_ascii_control(),
        None => byte > b' ' && !b"\"'`\\;".contains(&byte),
    });
    let is_ports = value.contains(&b':') && value.iter().all(|byte| byte.is_ascii_digit() || b".:".contains(byte));
    // `find mysql -print` names a folder.
    let is_other_option = !is_spaced && [&b"rint"[..], b"rint0", b"rintf", b"rune", b"thread"].contains(&value);
    // A longer value would be cut off, perhaps inside a character.
    if !(4..LONGEST).contains(&value.len()) || is_ports || is_other_option {
        return None;
    }
    let words = command_before(&text[..anchor.start]).split(|byte| b" \t\r\n\"'`(".contains(byte));
    let mut previous: &[u8] = b"";
    for word in words.filter(|word| !word.is_empty()) {
        let mut parts = word.rsplit(|&byte| byte == b'/');
        let program = parts.next().filter(|_| parts.next().is_none_or(|folder| folder == b"bin")).unwrap_or_default();
        let takes_password = match (option, is_spaced) {
            (b'p', false) => is_mysql_client(program),
            (b'p', true) if program == b"login" => {
                matches!(previous, b"docker" | b"podman" | b"registry" | b"az" | b"oc")
            }
            // What follows `sshpass` is another command, with options of its own.
            (b'p', true) if program == b"sshpass" => text[..anchor.start].ends_with(program),
            (b'p', true) => matches!(program, b"mongo" | b"mongosh" | b"mongodump" | b"mongorestore" | b"cqlsh"),
            (b'a', true) => matches!(program, b"redis-cli" | b"valkey-cli"),
            (b'P', true) => matches!(program, b"sqlcmd" | b"mosquitto_pub" | b"mosquitto_sub" | b"zip" | b"unzip"),
            (b'w', true) => program.starts_with(b"ldap"),
            _ => false,
        };
        if takes_password && previous != b"--name" {
            return Some(start..start + value.len());
        }
        previous = word;
    }
    None
}

/// Finds the password of `sqlplus -S user/password@database`. The `anchor` ends after the program's name.
pub fn after_sqlplus(text: &[u8], anchor: Range<usize>) -> Option<Range<usize>> {
    let mut words = text[anchor.end..text.len().min(anchor.end + LONGEST)].split(|&byte| byte == b' ');
    let login = words.find(|word| !word.is_empty() && !word.starts_with(b"-"))?;
    after_user(text, span_in(text, login).start, b'/', b"@")
}

/// Finds the passwords in the `user:password` that `chpasswd`, whose name ends at `end`, gets from a pipe, a here-string
/// or a here-document, or from cloud-init's list.
pub fn given_to_chpasswd(text: &[u8], end: usize) -> Vec<Range<usize>> {
    let line = line_around(text, end);
    let (before, after) = (&text[line.start..end], &text[end..line.end]);
    let is_in_login = |byte: u8| byte.is_ascii_graphic() && !b"\"'`\\".contains(&byte);
    let logins = if let Some(string) = after_blanks(after).strip_prefix(b"<<<") {
        let string = &string[prefix_while(string, 8, |byte| b" \"'".contains(&byte)).len()..];
        vec![prefix_while(string, LONGEST, is_in_login)]
    } else if after == b":" || after_blanks(after).starts_with(b"<<") {
        let lines = text[line.end..text.len().min(line.end + 8 * LONGEST)].split(|&byte| byte == b'\n').skip(1);
        let is_login = |line: &[u8]| line.iter().all(|&byte| is_in_login(byte)) && line.contains(&b':');
        let block = lines.take_while(|line| line.starts_with(b" ") || is_login(line.trim_ascii()));
        block.map(<[u8]>::trim_ascii).filter(|line| is_login(line)).collect()
    } else {
        let echo = &before[..memchr::memrchr(b'|', before).unwrap_or(0)];
        let closing = suffix_while(echo, 8, |byte| b" \"'".contains(&byte));
        vec![suffix_while(&echo[..echo.len() - closing.len()], LONGEST, is_in_login)]
    };
    let passwords = logins.into_iter().filter_map(|login| login.splitn(2, |&byte| byte == b':').nth(1));
    passwords.map(|password| span_in(text, password)).collect()
}

fn is_mysql_client(program: &[u8]) -> bool {
    let tool = program.strip_prefix(b"mysql").or(program.strip_prefix(b"mariadb"));
    let tool = tool.map(|tool| tool.strip_prefix(b"-").unwrap_or(tool));
    matches!(tool, Some(b"" | b"dump" | b"admin" | b"import" | b"check" | b"show" | b"sh" | b"pump" | b"binlog"))
}

/// Returns the command with which `before` ends, across lines that a backslash continues.
fn command_before(before: &[u8]) -> &[u8] {
    let near = suffix_while(before, 240, |byte| !b"|;&".contains(&byte));
    let line_break = memchr::memrchr_iter(b'\n', near).find(|&at| !near[..at].trim_ascii_end().ends_with(b"\\"));
    &near[line_break.map_or(0, |at| at + 1)..]
}
