//! Judges a value by its own characters: whether it is random, an ordinary word, or a stand-in from a template.

use memchr::memmem;

use super::PLACEHOLDER_PREFIX;

/// Whether a password could also be an ordinary word, name or number, such as `postgres` or `shop_v2`.
pub fn is_weak(value: &[u8]) -> bool {
    if value.iter().all(u8::is_ascii_digit) {
        return value.len() < 8;
    }
    value.len() < 20 && is_name(value) && inner_digits(value) < if value.len() < 8 { 2 } else { 1 }
}

/// Whether it has only the characters of an identifier, a slug or a dotted name.
pub fn is_name(value: &[u8]) -> bool {
    value.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(byte))
}

/// Whether digits and letters alternate more than they do in a name such as `b64decode`.
pub fn is_scrambled(value: &[u8]) -> bool {
    inner_digits(value) >= 2 || is_random(value)
}

/// Whether it is long, and changes between digits, capitals and small letters as often as generated text does.
pub fn is_random(value: &[u8]) -> bool {
    let count = |test: fn(&u8) -> bool| value.iter().filter(|byte| test(byte)).count();
    let is_change = |[left, right]: &&[u8; 2]| {
        left.is_ascii_alphanumeric()
            && right.is_ascii_alphanumeric()
            && (left.is_ascii_digit() != right.is_ascii_digit()
                || (left.is_ascii_lowercase() && right.is_ascii_uppercase()))
    };
    value.len() >= 16
        && value.array_windows().filter(is_change).count() * 6 >= value.len()
        && (inner_digits(value) >= 2
            || count(u8::is_ascii_uppercase).min(count(u8::is_ascii_lowercase)) * 10 >= value.len() * 3)
}

fn inner_digits(value: &[u8]) -> usize {
    value.array_windows().filter(|[left, right]| left.is_ascii_digit() && right.is_ascii_alphabetic()).count()
}

/// Whether the rest of a token could be generated. After a vendor's prefix, that needs less proof than `is_random`.
pub fn is_varied(body: &[u8]) -> bool {
    let distinct = body.iter().fold(0_u128, |seen, byte| seen | 1 << (byte & 0x7f)).count_ones();
    distinct >= 8 && body.iter().any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase()) && !is_example(body)
}

/// Whether it stands for a value that is kept elsewhere, or that the reader is to fill in.
pub fn is_stand_in(value: &[u8]) -> bool {
    let is_variable = value.contains(&b'_')
        && !is_scrambled(value)
        && value.iter().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || *byte == b'_');
    is_variable
        || value.iter().all(|byte| *byte == value[0])
        || value.starts_with(b"\\x")
        || is_reference(value)
        || is_example(value)
        || is_filler(value)
}

/// Whether it is a variable, a template's blank, a function, a path or an address.
fn is_reference(value: &[u8]) -> bool {
    const INSIDE: [&str; 8] = ["${", "{{", "://", "<%", "%(", "#{", "{}", "$("];
    const ROOTS: [&str; 12] = [
        "/tmp/",
        "/var/",
        "/run/",
        "/home/",
        "/root/",
        "/Users/",
        "/private/",
        "/nix/",
        "/usr/",
        "/opt/",
        "/mnt/",
        "/etc/",
    ];
    const STARTS: [&str; 10] =
        ["function(", "env:", "file:", "keyring:", "vault:", "arn:", "ENC[", "ENC(", "os.environ", "process.env"];
    let has_blank = |open: u8, close: u8| {
        let mut insides = value
            .split(|&byte| byte == open)
            .skip(1)
            .filter_map(|rest| Some(&rest[..rest.iter().position(|&byte| byte == close)?]));
        insides.any(|inside| {
            inside.len() > 1 && inside.iter().all(|byte| byte.is_ascii_alphabetic() || b"_-. ".contains(byte))
        })
    };
    let is_whole = match value {
        [b'<', .., b'>']
        | [b'{', .., b'}']
        | [b'[', .., b']']
        | [b'(', .., b')']
        | [b'%', .., b'%']
        | [b'@', .., b'@'] => true,
        [b'_', b'_', .., b'_', b'_'] | [b'%', b's' | b'v' | b'd'] => true,
        [b'$' | b'*' | b'&' | b'!' | b':' | b'@' | b'-', name @ ..] => {
            is_name(name)
                && inner_digits(name) < if name.iter().any(u8::is_ascii_lowercase) && name.len() >= 8 { 1 } else { 2 }
                && !is_random(name)
        }
        [b'/' | b'~', ..] | [b'.', b'/' | b'.', ..] => {
            // Base64 can begin with a slash, so a generated name counts as a folder only below a usual root.
            let is_rooted = ROOTS.iter().any(|root| value.starts_with(root.as_bytes()));
            value.split(|byte| b"/~".contains(byte)).all(|part| is_name(part) && (is_rooted || !is_scrambled(part)))
        }
        _ => false,
    };
    let is_generated =
        value.len() >= 24 && is_random(value) && !value.contains(&b' ') && !has(value, "://") && !has(value, "${");
    is_whole
        || STARTS.iter().any(|start| value.starts_with(start.as_bytes()))
        || (!is_generated
            && (INSIDE.iter().any(|mark| has(value, mark)) || has_blank(b'{', b'}') || has_blank(b'<', b'>')))
}

/// Whether it is made of the words that documentation uses for a password, such as `changeme` or `my-secret-123`.
fn is_filler(value: &[u8]) -> bool {
    const FILLER: [&str; 33] = [
        "password",
        "passwd",
        "passphrase",
        "pass",
        "pwd",
        "secret",
        "sekrit",
        "token",
        "key",
        "api",
        "test",
        "change",
        "here",
        "username",
        "user",
        "value",
        "access",
        "some",
        "this",
        "fake",
        "mock",
        "foo",
        "bar",
        "baz",
        "abc",
        "xyz",
        "new",
        "old",
        "the",
        "replace",
        "insert",
        "my",
        "me",
    ];
    let has_digit = value.iter().any(u8::is_ascii_digit);
    if value.len() > 64 || (value.len() >= 8 && has_digit && value.iter().any(|byte| b"!@#$^&*".contains(byte))) {
        return false;
    }
    if value.iter().all(u8::is_ascii_digit) {
        return b"01234567890".windows(value.len().max(1)).any(|digits| digits == value) || value.len() < 6;
    }
    let lower = String::from_utf8_lossy(value).to_ascii_lowercase();
    let rest = FILLER.iter().fold(lower, |rest, word| if rest.contains(word) { rest.replace(word, "") } else { rest });
    rest.chars().filter(|character| character.is_alphabetic()).count() < 3 && !is_scrambled(value)
}

fn is_example(value: &[u8]) -> bool {
    const MARKS: [&str; 9] = ["example", "xxxxx", "your", "placeholder", "redacted", "dummy", "sample", "...", "***"];
    let lower = value.to_ascii_lowercase();
    // One long random token in a few thousand holds "your" by chance, so a mark must be spelled as people spell it.
    let is_spelled = |mark: &str| {
        memmem::find(&lower, mark.as_bytes()).is_some_and(|at| {
            let tail = &value[at + 1..at + mark.len()];
            let is_one_case = !tail.iter().any(u8::is_ascii_lowercase) || !tail.iter().any(u8::is_ascii_uppercase);
            is_one_case && (mark != "your" || at == 0 || !value[at - 1].is_ascii_alphanumeric())
        })
    };
    MARKS.into_iter().any(is_spelled) || has(value, PLACEHOLDER_PREFIX)
}

pub fn has(text: &[u8], part: &str) -> bool {
    memmem::find(text, part.as_bytes()).is_some()
}
