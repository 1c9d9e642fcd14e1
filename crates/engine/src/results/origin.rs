//! Works out which file or record each part of a result came from.

use toolweir_policy::decide::restore::Place;
use toolweir_policy::{Paths, paths_as_written};
use toolweir_wire::Json;

/// The places in one text, each with the offset at which it starts, in order.
pub struct Origins(Vec<(usize, Place)>);

impl Origins {
    /// `arguments` are those of the call that `text` answers.
    pub fn of(arguments: Json<'_>, text: &str, paths: &Paths) -> Self {
        let files = paths_as_written(arguments, false);
        if files.len() < 2 {
            return Self(arguments.is_present().then(|| (0, Place::of(arguments, paths))).into_iter().collect());
        }
        // A server that reads several files heads each with its path. If a file has such a line too, nothing is sure.
        let heading = |file: &String| {
            let mut starts = text
                .match_indices(file.as_str())
                .map(|(at, _)| at)
                .filter(|&at| (at == 0 || text[..at].ends_with('\n')) && text[at + file.len()..].starts_with(':'));
            starts.next().filter(|_| starts.next().is_none()).map(|at| (at, Place::File(Place::resolve(file, paths))))
        };
        let mut places = files.iter().map(heading).collect::<Option<Vec<_>>>().unwrap_or_default();
        places.sort_by_key(|(at, _)| *at);
        Self(places)
    }

    pub fn at(&self, offset: usize) -> Option<&Place> {
        self.0[..self.0.partition_point(|(start, _)| *start <= offset)].last().map(|(_, place)| place)
    }
}
