//! Checks what a write would do to the secrets and the hidden text in the files that it names.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use toolweir_inspect::secrets::{SecretFile, changed_files, has_prefix, is_weak};
use toolweir_wire::{Digest, Json};

use super::edits::Trial;
use super::intent::{self, Edit, TextChange};
use super::place::{LineDigest, Meaning, Place};
use super::risk::{Harm, Risk, Unsearched};
use super::text::TextWithSecrets;
use super::withheld::{EditObstacle, FileSecrets, SearchScope, Withheld, WithheldSecret};
use crate::{Paths, path_arguments};

/// The file or record that a call names, on the called server.
pub struct CallTarget<'a> {
    pub withheld: &'a dyn Withheld,
    pub paths: &'a Paths,
    pub place: Place,
    /// What [`Place::key`] gives for the place.
    pub key: Digest,
}

/// Everything about a call that puts a secret at risk.
#[derive(Default)]
pub struct SecretRisks {
    pub risks: Vec<Risk>,
    pub unsearched: Vec<Unsearched>,
}

impl CallTarget<'_> {
    /// Returns the secret that `placeholder` stood for when the model read this very place.
    pub fn own_secret(&self, placeholder: &str) -> Option<Arc<WithheldSecret>> {
        let has_seen = self.withheld.has_seen(LineDigest::ANY.sighting(self.key, placeholder, Meaning::Secret));
        if has_seen { self.withheld.secret_behind(placeholder) } else { None }
    }

    /// Returns `None` if the edits were not tried, as when the file holds no secret.
    pub fn try_edits(&self, edits: &[Edit<'_>]) -> Option<Trial> {
        let found = self.withheld.search_files(SearchScope::Changed(self.place.path()?.into()));
        let texts: Vec<_> = found.texts.iter().filter(|text| !text.secrets.is_empty()).collect();
        (!texts.is_empty())
            .then(|| Trial::run(&texts, self.secret_file().as_ref(), edits, |text| self.own_secret(text)))
    }

    /// Whether a write would drop invisible characters that were removed from what the model read.
    pub fn drops_hidden_text(&self, change: Option<&TextChange<'_>>, arguments: Json<'_>) -> bool {
        let overwrites = match (change, self.place.path()) {
            (Some(TextChange::Overwrite(content)), Some(file)) => Some((content, file)),
            _ => None,
        };
        // The file itself tells, so it does not matter which gateway the model read it through.
        if let Some((content, file)) = overwrites
            && let Some(runs) = self.withheld.hidden_text_in(file)
        {
            return runs.iter().any(|run| !content.as_str().unwrap_or_default().contains(run));
        }
        if !self.withheld.has_cleaned_lines() {
            return false;
        }
        let cleaned = self.withheld.cleaned_lines_at(&self.place);
        let is_cleaned = |line: &str| cleaned.iter().any(|cleaned| cleaned.lines.contains(&LineDigest::new(line)));
        let puts_line_back = || arguments.strings().filter_map(Json::as_str).any(|text| text.lines().any(is_cleaned));
        let is_mended = || {
            self.place.path().and_then(|file| self.withheld.hidden_text_in(file)).is_some_and(|runs| runs.is_empty())
        };
        !cleaned.is_empty() && (overwrites.is_some() || puts_line_back()) && !is_mended()
    }

    fn secret_file(&self) -> Option<SecretFile> {
        SecretFile::named(self.place.path()?.to_str()?)
    }

    fn resolve(&self, path: &str) -> PathBuf {
        Place::resolve(path, self.paths)
    }
}

impl SecretRisks {
    /// Adds what a change of text could expose, beyond what a trial of its edits has shown.
    pub fn add_change(&mut self, target: &CallTarget<'_>, change: &TextChange<'_>, written: Json<'_>) {
        match (change, target.place.path()) {
            (TextChange::Edits(_), Some(file)) => {
                let found = self.search(target, SearchScope::Changed(file.into()));
                if let Some(obstacle) = found.obstacle {
                    self.add(&found.secrets, Harm::Untried(obstacle));
                }
            }
            (TextChange::Overwrite(content), Some(file)) => self.add_overwrite(target, file, *content),
            (TextChange::Append(content), Some(file)) => self.add_append(target, file, *content),
            (TextChange::Overwrite(_) | TextChange::Append(_), None) => {}
            (TextChange::Edits(_) | TextChange::Other, _) => {
                let patched = changed_files(written.raw()).filter(|file| *file != "/dev/null");
                let patched = patched.map(|file| file.strip_prefix("b/").unwrap_or(file).to_owned());
                for path in path_arguments(written, false).into_iter().chain(patched) {
                    let found = self.search(target, SearchScope::Changed(target.resolve(&path)));
                    self.add(&found.secrets, Harm::Untried(EditObstacle::NotPlain));
                }
            }
        }
    }

    /// Adds the secrets in the files that the call moves, copies or uploads.
    pub fn add_transfer(&mut self, target: &CallTarget<'_>, tool: &str, written: Json<'_>) {
        let Some((sources, destination)) = intent::transfer(tool, written) else { return };
        let harm = Harm::GoesTo(destination.map(|path| target.resolve(&path)));
        for source in sources {
            let found = self.search(target, SearchScope::Moved(target.resolve(&source)));
            self.add(&found.secrets, harm.clone());
        }
    }

    /// Adds the secrets that the call gives to git. The staged diff will show placeholders, so nothing else would tell
    /// the user what the commit holds.
    pub fn add_staging(&mut self, target: &CallTarget<'_>, tool: &str, written: Json<'_>) {
        let Some(mut staging) = intent::staging(tool, written) else { return };
        staging.repository = target.resolve(&staging.repository.to_string_lossy());
        let found = self.search(target, SearchScope::Staged(staging));
        // Projects commit passwords such as `postgres` on purpose.
        self.add(found.secrets.iter().filter(|secret| !is_weak(secret.spelling.as_bytes())), Harm::Staged);
    }

    /// Each line with a placeholder is checked as it turns back. What is left is whether the other lines still mark it.
    fn add_overwrite(&mut self, target: &CallTarget<'_>, file: &Path, content: Json<'_>) {
        // A placeholder in base64 stands for a whole image or blob, which has no lines.
        let after = TextWithSecrets::restore(content, |text| target.own_secret(text).filter(|_| has_prefix(text)));
        if after.secrets.is_empty() {
            return;
        }
        let found = target.withheld.search_files(SearchScope::Changed(file.into()));
        // The other call was tried on the file as it is now, and may find these secrets in it instead.
        if found.obstacle == Some(EditObstacle::OtherCall) {
            self.add(after.secrets.iter().map(|(_, secret)| secret), Harm::Untried(EditObstacle::OtherCall));
        }
        self.add_exposed(target, &after, found.texts.first());
    }

    fn add_append(&mut self, target: &CallTarget<'_>, file: &Path, content: Json<'_>) {
        let added = TextWithSecrets::restore(content, |text| target.own_secret(text));
        let continues_line = !added.text.is_empty() && !added.text.starts_with('\n');
        if !continues_line && added.secrets.is_empty() {
            return;
        }
        let found = target.withheld.search_files(SearchScope::Changed(file.into()));
        if let Some(obstacle) = found.obstacle {
            self.add(&found.secrets, Harm::Untried(obstacle));
        }
        for before in &found.texts {
            let last_line = before.text.rfind('\n').map_or(0, |at| at + 1);
            let continued = before.secrets.iter().filter(|(span, _)| continues_line && span.end > last_line);
            self.add(continued.map(|(_, secret)| secret), Harm::ChangesLine);
            let mut after = before.clone();
            after.append(&added, 0..added.text.len());
            self.add_exposed(target, &after, Some(before));
        }
    }

    /// A question about a secret's own line says enough, so this adds nothing to one.
    fn add_exposed(&mut self, target: &CallTarget<'_>, after: &TextWithSecrets, before: Option<&TextWithSecrets>) {
        if self.risks.is_empty() {
            let exposed =
                after.exposed_since(before.unwrap_or(&TextWithSecrets::default()), target.secret_file().as_ref());
            self.add(&exposed, Harm::LosesMark);
        }
    }

    /// Searches files, and notes if that left some out.
    fn search(&mut self, target: &CallTarget<'_>, scope: SearchScope) -> Rc<FileSecrets> {
        let path = scope.path().to_owned();
        let found = target.withheld.search_files(scope);
        self.unsearched.extend(found.gap.map(|gap| Unsearched { path, gap }));
        found
    }

    fn add<'a>(&mut self, secrets: impl IntoIterator<Item = &'a Arc<WithheldSecret>>, harm: Harm) {
        self.risks.extend(Risk::to_each(secrets.into_iter().cloned(), harm));
    }
}
