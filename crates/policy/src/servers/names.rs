//! The names under which several servers' tools and prompts are offered together.

use toolweir_wire::Digest;

const LONGEST: usize = 64;
const DIGITS: usize = 8;

/// `server__name` where that is safe and can be read only one way, else a shortened form with a digest.
/// It depends on nothing but the two names, so it survives changes to other tools and servers.
pub fn qualified(server: &str, name: &str) -> String {
    let plain = format!("{server}__{name}");
    let is_unambiguous = !server.contains("__") && !server.ends_with('_');
    if is_unambiguous && plain.len() <= LONGEST && plain.chars().all(is_safe) && !ends_like_a_digest(&plain) {
        return plain;
    }
    let safe = |text: &str, room: usize| -> String {
        text.chars().take(room).map(|character| if is_safe(character) { character } else { '_' }).collect()
    };
    let room = LONGEST - DIGITS - "___".len();
    let prefix = safe(server, room.saturating_sub(name.chars().count()).max(16));
    let digest = Digest::of(&[server.as_bytes(), name.as_bytes()]).short(DIGITS);
    format!("{prefix}__{}_{digest}", safe(name, room - prefix.len()))
}

fn is_safe(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_' || character == '-'
}

/// Such a name could be chosen to equal another tool's shortened one.
fn ends_like_a_digest(name: &str) -> bool {
    name.rsplit_once('_')
        .is_some_and(|(_, end)| end.len() == DIGITS && end.bytes().all(|byte| byte.is_ascii_hexdigit()))
}
