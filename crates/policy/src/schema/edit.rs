//! Changes some members of a JSON value, and keeps the order and spelling of the rest.

use toolweir_wire::{Json, Object, array};

/// The text of a value's replacement, or `None` if it stays. Empty text removes it.
pub type Edit = Option<String>;

pub const REMOVE: Edit = Some(String::new());

/// `object` with what `edit` makes of each member, or `None` if all stay.
pub fn edit_members<'a>(object: Json<'a>, mut edit: impl FnMut(&str, Json<'a>) -> Edit) -> Edit {
    let edits = object.members().enumerate().filter_map(|(at, (key, value))| Some((at, edit(&key.as_str()?, value)?)));
    let mut edits = edits.collect::<Vec<_>>().into_iter().peekable();
    edits.peek()?;
    let edited = object.members().enumerate().fold(Object::new(), |edited, (at, (key, value))| {
        let text = edits.next_if(|(position, _)| *position == at).map(|(_, text)| text);
        edited.raw(key.escaped().unwrap_or_default(), text.as_deref().unwrap_or(value.raw()))
    });
    Some(edited.finish())
}

/// `list` with what `edit` makes of each item, or `None` if all stay.
pub fn edit_items<'a>(list: Json<'a>, mut edit: impl FnMut(usize, Json<'a>) -> Edit) -> Edit {
    let edits: Vec<_> = list.items().enumerate().map(|(at, item)| edit(at, item)).collect();
    let texts = edits.iter().zip(list.items()).map(|(text, item)| text.as_deref().unwrap_or(item.raw()));
    edits.iter().any(Option::is_some).then(|| array(texts.filter(|text| !text.is_empty())))
}
