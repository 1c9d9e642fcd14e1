//! Finds the differences between two versions of a file's content, and reverses them.

use serde_json::{Map, Value};

/// A change to one member of an object. `old` is `None` for a new member, and `new` for a removed one.
#[derive(Debug)]
pub struct Patch {
    pub parents: Vec<String>,
    pub key: String,
    pub old: Option<Value>,
    pub new: Option<Value>,
}

/// Lists the smallest changes that turn `old` into `new`.
pub fn between(old: &Value, new: &Value) -> Vec<Patch> {
    let (empty, mut patches) = (Map::new(), Vec::new());
    let (old, new) = (old.as_object().unwrap_or(&empty), new.as_object().unwrap_or(&empty));
    for key in new.keys().chain(old.keys().filter(|key| !new.contains_key(*key))) {
        match (old.get(key), new.get(key)) {
            (old, new) if old == new => {}
            (Some(old @ Value::Object(_)), Some(new @ Value::Object(members))) if !members.is_empty() => {
                let inner = between(old, new).into_iter();
                patches
                    .extend(inner.map(|patch| Patch { parents: [vec![key.clone()], patch.parents].concat(), ..patch }));
            }
            (old, new) => {
                patches.push(Patch { parents: Vec::new(), key: key.clone(), old: old.cloned(), new: new.cloned() })
            }
        }
    }
    patches
}

/// Takes back in `current` what led from `before` to `after`, and keeps what the user has changed since.
pub fn take_back(current: &mut Value, before: &Value, after: &Value) {
    for Patch { parents, key, old: ours, new: original } in between(after, before) {
        let parent = parents.iter().try_fold(&mut *current, |value, key| value.get_mut(key));
        let Some(parent) = parent.and_then(Value::as_object_mut) else { continue };
        match (parent.get_mut(&key), ours, original) {
            (now, ours, Some(original)) if now.as_deref() == ours.as_ref() => _ = parent.insert(key, original),
            (now, ours, None) if now.as_deref() == ours.as_ref() => _ = parent.remove(&key),
            (Some(Value::Array(now)), Some(Value::Array(ours)), original) => {
                let original = original.as_ref().and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
                for (position, item) in ours.iter().enumerate() {
                    match (now.iter().position(|kept| kept == item), original.get(position)) {
                        (Some(at), Some(earlier)) => now[at] = earlier.clone(),
                        (Some(at), None) => _ = now.remove(at),
                        (None, _) => {}
                    }
                }
            }
            (Some(now), Some(ours @ Value::Object(_)), original) => {
                take_back(now, &original.unwrap_or_default(), &ours)
            }
            _ => {}
        }
    }
}
