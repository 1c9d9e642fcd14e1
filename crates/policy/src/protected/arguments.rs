//! Finds a protected place in a call's arguments, so that the call is refused before it runs.

use std::path::Path;

use toolweir_wire::Json;

use super::{ProtectedPlace, Protection, ends_with, names_below};
use crate::paths::{Paths, path_arguments, tidied};

/// The protected place that a writing call's arguments name, unless a write grant names it too.
///
/// The sandbox guards these places whatever a call says. This also covers servers that run outside one.
pub(crate) fn named_in(arguments: Json<'_>, write_grants: &[String], paths: &Paths) -> Option<ProtectedPlace> {
    let named = path_arguments(arguments, true);
    if named.is_empty() {
        return None;
    }
    let granted: Vec<_> = write_grants.iter().map(|grant| paths.real(grant).unwrap_or_else(|| grant.into())).collect();
    let fixed = ProtectedPlace::fixed(&paths.home, |_| None);
    named.into_iter().find_map(|text| {
        let (written, real) = (tidied(Path::new(&text)), paths.readings(&text));
        let place = real.iter().flatten().chain([&written]).find_map(|path| place_of(path, &fixed))?;
        let is_granted = |grant: &Path| {
            real.iter().all(|real| real.as_ref().unwrap_or(&written).starts_with(grant))
                && place_of(grant, &fixed).is_some_and(|granted| granted == place)
        };
        (place.kind == Protection::Closed || !granted.iter().any(|grant| is_granted(grant))).then_some(place)
    })
}

fn place_of(path: &Path, fixed: &[ProtectedPlace]) -> Option<ProtectedPlace> {
    let places = fixed.iter().filter(|place| place.holds(path)).cloned().chain(ProtectedPlace::around(path));
    // Moving a folder to one of these names would bring its files along. Most of what the two last hold is harmless.
    let holds_places = !names_below(path).is_empty() && !ends_with(path, ".github") && !ends_with(path, ".config");
    places
        .max_by_key(|place| place.kind)
        .or_else(|| holds_places.then(|| ProtectedPlace { path: path.into(), kind: Protection::Code }))
}
