//! Turns placeholders back into secrets, and decides when the user must agree to that.

mod edits;
mod place;
mod wording;

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use toolweir_inspect::secrets::{
    Quoting, SIGNED_LINK, Scanner, is_one_address, is_weak, outline, placeholders, plain_placeholder, splice,
};
use toolweir_wire::{Digest, Doc, Json, quote};

use crate::class::{Class, Effect, Reach};
use crate::decide::flow::{Flow, QuestionDraft};
use crate::{Facts, Reason, Refusal};
pub use edits::Marked;
use place::is_sought;
pub use place::{Line, Meaning, Place, is_under, lines_around};

/// A secret that was kept from the model.
#[derive(Debug, Clone)]
pub struct Held {
    /// As it stood, escapes included.
    pub spelling: String,
    pub quoting: Quoting,
    /// Which secret it is, for people: `API_KEY (GitHub token)`.
    pub label: String,
    pub server: String,
    pub file: Option<PathBuf>,
    /// It is a token that Toolweir itself puts into a server's requests.
    pub is_injected: bool,
}

/// The lines of one file or record from which invisible characters were removed, as the model saw them.
#[derive(Debug, Clone)]
pub struct Cleaned {
    pub place: Place,
    pub lines: HashSet<Line>,
}

/// What was kept from the model, as seen from a call to one server.
pub trait Withheld {
    /// The secret behind a plain placeholder, whichever server it came from.
    fn behind(&self, placeholder: &str) -> Option<Arc<Held>>;

    /// Whether a result had what [`Line::sighting`] describes.
    fn has_seen(&self, sighting: Digest) -> bool;

    /// The secrets in a file, or in the files of a folder.
    fn secrets_under(&self, path: &Path) -> Vec<Arc<Held>>;

    /// The text of each local file that `path` may mean, if it holds a secret.
    fn files_with_secrets(&self, path: &Path) -> Vec<Marked>;

    fn has_cleaned(&self) -> bool;

    /// What a write to `place` could change, if that still has the removed characters.
    fn cleaned_at(&self, place: &Place) -> Vec<Rc<Cleaned>>;
}

/// A call's arguments, with their placeholders swapped back.
#[derive(Default)]
pub(crate) struct Restored {
    /// What the server would get. `None` if nothing was swapped.
    pub arguments: Option<Doc>,
    /// What a question shows. `None` if that is what the model wrote.
    pub shown: Option<Doc>,
    /// A secret goes back to where it came from.
    has_own: bool,
    flaw: Option<Flaw>,
    moves: Vec<Move>,
}

#[derive(Clone, Copy)]
enum Flaw {
    Damaged,
    Unknown,
}

/// A secret on its way to where it has not been.
struct Move {
    held: Arc<Held>,
    to: Option<PathBuf>,
}

impl Move {
    /// Which secret goes from where to where, for binding a yes to that.
    fn digest(&self) -> [u8; 32] {
        let [from, to] = [&self.held.file, &self.to].map(|file| file.as_deref().unwrap_or(Path::new("")).as_os_str());
        let Held { label, server, .. } = &*self.held;
        Digest::of(&[label.as_bytes(), server.as_bytes(), from.as_encoded_bytes(), to.as_encoded_bytes()]).0
    }
}

/// What one placeholder becomes.
enum Swap {
    Stays,
    /// Its secret, where that came from.
    Back(Arc<Held>),
    Moved(Arc<Held>),
}

/// The first or last line of the text that an edit looks for may be only part of the file's line.
type Fragment = (Line, [bool; 2]);

impl Restored {
    pub fn of(facts: &Facts<'_>, written: Json<'_>) -> Self {
        let texts = written.strings().filter_map(|string| {
            let text = string.as_str()?;
            Some((string, placeholders(&text), text)).filter(|(_, spans, _)| !spans.is_empty())
        });
        let (texts, mut restored) = (texts.collect::<Vec<_>>(), Self::default());
        let edits = edits::of(written);
        if texts.is_empty() && edits.is_empty() {
            return restored;
        }
        let (withheld, place) = (facts.lookups.withheld(), Place::of(written, facts.paths));
        let (key, expands) = (place.key(&facts.server.name), written.raw().contains(['$', '`']));
        let files = place.path().filter(|_| !edits.is_empty()).map(|path| withheld.files_with_secrets(path));
        let outcome = files.filter(|files| !files.is_empty()).map(|files| {
            let own = |written: &str| is_in_file(withheld, key, written).then(|| withheld.behind(written)).flatten();
            edits::try_on(&files, &edits, own)
        });
        let is_exact = outcome.as_ref().is_none_or(|outcome| !outcome.is_inexact);
        let is_harmless = is_exact && outcome.as_ref().is_some_and(|outcome| outcome.changed.is_empty());
        let harmless: HashSet<_> =
            edits.iter().flatten().filter(|_| is_harmless).map(|text| text.raw().as_ptr()).collect();
        let changed = outcome.into_iter().flat_map(|outcome| outcome.changed);
        restored.moves.extend(changed.map(|held| Move { to: held.file.clone(), held }));
        let fragment = |text: &str, line: &Range<usize>| {
            (Line::new(&text[line.clone()]), [line.start == 0, line.end == text.len()])
        };
        let sought = texts.iter().filter(|(string, ..)| is_sought(*string));
        let sought: HashSet<Fragment> = sought
            .flat_map(|(_, spans, text)| lines_around(text, spans).map(|(line, _)| fragment(text, &line)))
            .collect();
        let (mut real, mut shown) = (Vec::new(), Vec::new());
        for (string, spans, text) in &texts {
            let (mut values, mut outlines) = (Vec::new(), Vec::new());
            for (line, spans) in lines_around(text, spans) {
                let fragment = fragment(text, &line);
                let site = Site {
                    withheld,
                    key,
                    line: fragment.0,
                    is_kept: harmless.contains(&string.raw().as_ptr())
                        || (is_exact && place.path().is_some() && sought.contains(&fragment)),
                };
                for span in spans {
                    let (before, placeholder) = (&text[line.start..span.start], &text[span.clone()]);
                    let (value, is_in_its_file) = match site.swap(placeholder, &text[span.end..]) {
                        Ok(Swap::Stays) => continue,
                        Ok(Swap::Back(held)) => {
                            restored.has_own = true;
                            (held.spelling.clone(), place.path().is_some())
                        }
                        Ok(Swap::Moved(held)) => {
                            let value = held.quoting.respell(&held.spelling, Quoting::after(before));
                            restored.moves.push(Move { held, to: place.path().map(Into::into) });
                            (value, false)
                        }
                        Err(flaw) => return Self { flaw: Some(flaw), ..Self::default() },
                    };
                    // A stranger may have written the secret, so the user sees whatever in it could be a command.
                    if !is_in_its_file {
                        outlines.push((span.clone(), outline(&text[..span.start], &value, placeholder, expands)));
                    }
                    values.push((span.clone(), value));
                }
            }
            real.extend((!values.is_empty()).then(|| (*string, quote(&splice(text, values)))));
            shown.extend((!outlines.is_empty()).then(|| (*string, quote(&splice(text, outlines)))));
        }
        let edited =
            |edits: &[_]| (!edits.is_empty()).then(|| Doc::parse(written.with_edits(edits).into_owned())).transpose();
        match (edited(&real), edited(&shown)) {
            (Ok(arguments), Ok(shown)) => Self { arguments, shown, ..restored },
            // Two keys have become the same.
            _ => Self { flaw: Some(Flaw::Unknown), ..Self::default() },
        }
    }

    /// Refuses what would lose or leak something, and takes note of the secrets in files that the call moves.
    pub fn check(
        &mut self,
        facts: &Facts<'_>,
        class: Class,
        written: Json<'_>,
        arguments: Json<'_>,
    ) -> Result<(), Refusal> {
        let (withheld, is_write) = (facts.lookups.withheld(), class.effect == Effect::Write);
        // A local search for the text of a placeholder loses nothing.
        if let Some(flaw) = self.flaw.filter(|_| is_write || class.reach != Reach::None) {
            return Err(wording::flawed(flaw));
        }
        if is_write && withheld.has_cleaned() && drops_removed(withheld, &Place::of(written, facts.paths), arguments) {
            return Err(wording::drops_characters());
        }
        if let Some((sources, to)) = (is_write && facts.server.settings.url.is_none())
            .then(|| place::transfer(facts.call.name, written))
            .flatten()
        {
            let path = |text: &str| Place::file(text, facts.paths).path().map(PathBuf::from);
            let secrets =
                sources.iter().filter_map(|source| path(source)).flat_map(|source| withheld.secrets_under(&source));
            self.moves.extend(secrets.map(|held| Move { held, to: to.as_deref().and_then(path) }));
        }
        // The staged diff will show placeholders, so nothing else would tell the user what the commit holds.
        if let Some((repository, files)) = is_write.then(|| place::staging(facts.call.name, written)).flatten() {
            let secrets = files.iter().flat_map(|file| withheld.files_with_secrets(file)).flat_map(|file| file.secrets);
            // Projects commit passwords such as `postgres` on purpose.
            let secrets = secrets.filter(|(_, held)| !is_weak(held.spelling.as_bytes()));
            self.moves.extend(secrets.map(|(_, held)| Move { held, to: Some(repository.join(".git")) }));
        }
        if self.moves.iter().any(|moved| moved.held.is_injected) { Err(wording::injected()) } else { Ok(()) }
    }

    /// The kind of a secret that would leave with the call, beyond those that a search of its arguments finds.
    pub fn leaving(&self, class: Class, arguments: Json<'_>) -> Option<&'static str> {
        let is_signed = |text: &str| is_one_address(text) && !Scanner::default().find(text).is_empty();
        match class.reach {
            Reach::None => None,
            _ if self.has_own => Some("one of its own, which it could send on"),
            // A visit gives a link to nobody but the site that signed it.
            Reach::Anywhere
                if class.effect == Effect::Read
                    && arguments.strings().filter(|text| text.raw().contains("://")).count() == 1 =>
            {
                None
            }
            _ => arguments.strings().filter_map(Json::as_str).any(|text| is_signed(&text)).then_some(SIGNED_LINK),
        }
    }

    /// Makes a question of any call that moves a secret. No rule answers it, and a yes to it cannot be remembered.
    pub fn ask_about_moves(&self, server: &str, flow: Flow) -> Flow {
        if self.moves.is_empty() {
            return flow;
        }
        let mut draft = match flow {
            Flow::Ask(draft) => draft,
            _ => QuestionDraft::default(),
        };
        draft.stakes.extend(self.moves.iter().map(Move::digest).collect::<BTreeSet<_>>().into_iter().map(Digest));
        draft.reasons.insert(0, Reason::MovesSecrets { sentences: wording::moves(&self.moves, server) });
        draft.rememberable.clear();
        Flow::Ask(draft)
    }
}

/// One line of a call's arguments.
struct Site<'a> {
    withheld: &'a dyn Withheld,
    key: Digest,
    line: Line,
    /// It is part of an edit that leaves the lines of all secrets as they were.
    is_kept: bool,
}

impl Site<'_> {
    fn swap(&self, written: &str, after: &str) -> Result<Swap, Flaw> {
        let has_seen = |meaning| self.withheld.has_seen(self.line.sighting(self.key, written, meaning));
        let is_back = has_seen(Meaning::Secret);
        if !is_back && has_seen(Meaning::Itself) {
            return Ok(Swap::Stays);
        }
        let has_extra_digit = !is_back && after.starts_with(|next: char| next.is_ascii_hexdigit());
        let placeholder = plain_placeholder(written).filter(|_| !has_extra_digit).ok_or(Flaw::Damaged)?;
        let held = self.withheld.behind(&placeholder).ok_or(Flaw::Unknown)?;
        Ok(if is_back || (self.is_kept && is_in_file(self.withheld, self.key, written)) {
            Swap::Back(held)
        } else {
            Swap::Moved(held)
        })
    }
}

fn is_in_file(withheld: &dyn Withheld, file: Digest, placeholder: &str) -> bool {
    withheld.has_seen(Line::ANY.sighting(file, placeholder, Meaning::Secret))
}

/// Whether a write puts back a line without the characters that were removed from it, or replaces its whole file.
fn drops_removed(withheld: &dyn Withheld, place: &Place, written: Json<'_>) -> bool {
    let cleaned = withheld.cleaned_at(place);
    let has_content = ["content", "contents", "text", "data", "body", "file_text"]
        .iter()
        .any(|name| written.get(name).escaped().is_some());
    let replaces_file =
        place.path().is_some() && has_content && !written.get("mode").is("append") && !written.strings().any(is_sought);
    let is_cleaned = |line: &str| cleaned.iter().any(|cleaned| cleaned.lines.contains(&Line::new(line)));
    !cleaned.is_empty()
        && (replaces_file || written.strings().filter_map(Json::as_str).any(|text| text.lines().any(is_cleaned)))
}
