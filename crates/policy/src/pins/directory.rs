//! Some servers write their working directory into a description, and a client starts them in each project in turn. So
//! the pins note the directory in which they were made, and follow the server to the next.

use std::path::Path;
use std::rc::Rc;

use toolweir_wire::quote;

use crate::config::ServerConfig;
use crate::pins::lock::{Definition, ListKind, Lock, Pins};

impl Lock {
    /// Rewrites the pins that name the directory of their review, so that they name `directory`.
    pub fn follow_to(&mut self, directory: &Path) {
        let Some(directory) = directory.to_str().filter(|_| directory.is_absolute()) else { return };
        for pins in self.servers.values_mut() {
            if let Some(old) = pins.directory.clone().filter(|old| old != directory) {
                Rc::make_mut(pins).replace_directory(&old, directory);
            }
        }
    }
}

impl Pins {
    /// Notes `directory`, in which the server was listed, if its texts name that and nothing else explains why.
    pub fn note_directory(&mut self, settings: &ServerConfig, directory: &Path, home: &Path) {
        let is_fixed =
            |directory: &&str| settings.args.iter().chain(settings.env.values()).any(|it| it.contains(directory));
        let may_vary = settings.command.is_some() && !settings.has_own_folder() && !home.starts_with(directory);
        let Some(directory) = directory.to_str().filter(|directory| may_vary && !is_fixed(directory)) else { return };
        let mut texts = ListKind::ALL.into_iter().flat_map(|kind| self.list(kind).values().map(|pin| &pin.definition));
        let names_it = |text: &Definition| replaced(text, directory, "").is_some();
        if texts.any(names_it) || self.instructions.iter().any(names_it) {
            self.directory = Some(directory.into());
        }
    }

    fn replace_directory(&mut self, old: &str, new: &str) {
        for kind in ListKind::ALL {
            for pin in self.list_mut(kind).values_mut() {
                if let Some(moved) = replaced(&pin.definition, old, new) {
                    // The server may name that directory wherever it runs.
                    let approved = std::mem::replace(&mut pin.definition, moved).digest();
                    pin.also.extend(Some(approved).filter(|digest| !pin.also.contains(digest)));
                }
            }
        }
        if let Some(moved) = self.instructions.as_ref().and_then(|text| replaced(text, old, new)) {
            self.stored_instructions = self.instructions.replace(moved);
        }
        self.directory = Some(new.into());
    }
}

/// `definition` with `new` in each place where `old` is a whole path or starts one. `None` if there is no such place.
fn replaced(definition: &Definition, old: &str, new: &str) -> Option<Definition> {
    let [old, new] = [old, new].map(quote).map(|quoted| quoted[1..quoted.len() - 1].to_owned());
    let (text, is_in_name) = (definition.text(), |letter: char| letter.is_alphanumeric() || "-_".contains(letter));
    let is_whole = |at: &usize| {
        !text[at + old.len()..].starts_with(is_in_name)
            && (!text[..*at].ends_with(is_in_name) || text[..*at].ends_with("\\n"))
    };
    let (mut edited, mut copied) = (String::new(), 0);
    for at in text.match_indices(&old).map(|(at, _)| at).filter(is_whole) {
        edited.extend([&text[copied..at], &new]);
        copied = at + old.len();
    }
    (copied > 0).then(|| Definition::new(&(edited + &text[copied..])))
}
