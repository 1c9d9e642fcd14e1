//! Turns a pin into a lockfile that npm installs as it stands.

use serde_json::{Map, Value, json};

/// Has each of a lockfile's `packages` accept whatever the tree gives it.
///
/// `npm ci` resolves again, and fails if that would move anything. It would for a tree that another version of npm or
/// other settings have made, and npm 10 disagrees with its own trees over optional peers.
pub fn settle(packages: &mut Map<String, Value>) {
    let placed = packages.clone();
    let entries = packages.iter_mut().filter(|(key, _)| !key.is_empty());
    for (key, entry) in entries.filter_map(|(key, entry)| Some((key, entry.as_object_mut()?))) {
        let peers = entry.remove("peerDependenciesMeta").unwrap_or_default();
        let (mut needed, mut optional) = (Map::new(), Map::new());
        for list in ["dependencies", "optionalDependencies", "peerDependencies"] {
            let Some(Value::Object(ranges)) = entry.remove(list) else { continue };
            for name in ranges.keys().filter(|name| is_in_reach(&placed, key, name)) {
                let is_optional =
                    list == "optionalDependencies" || (list == "peerDependencies" && peers[name]["optional"] == true);
                if !is_optional {
                    needed.insert(name.clone(), json!("*"));
                } else if list == "optionalDependencies" || !needed.contains_key(name) {
                    optional.insert(name.clone(), json!("*"));
                }
            }
        }
        entry.extend([("dependencies".into(), needed.into()), ("optionalDependencies".into(), optional.into())]);
    }
}

/// Whether Node finds a package `name` from the one at `key`.
fn is_in_reach(packages: &Map<String, Value>, key: &str, name: &str) -> bool {
    let inside = format!("{key}/node_modules/");
    let mut folders = inside.match_indices("node_modules/").map(|(start, word)| &inside[..start + word.len()]);
    folders.any(|folder| packages.contains_key(&format!("{folder}{name}")))
}
