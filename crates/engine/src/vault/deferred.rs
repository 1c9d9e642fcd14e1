//! Makes the slow lookups that the policy asks for while it judges one call, without holding up other callers.
//!
//! The policy cannot wait. So a search of files or a question to another gateway is noted, and answered with nothing.
//! That verdict is thrown away, the lookup runs on another thread, and the call is judged again.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use toolweir_inspect::secrets::Scanner;
use toolweir_policy::decide::restore::{EditObstacle, FileSecrets, SearchScope, WithheldSecret, is_under};
use toolweir_policy::tidied;
use toolweir_secrets::run_blocking;

use super::disk::{EditLock, FileSearch, ServerFiles};
use super::{MOST_KNOWN_VALUES, VaultLookups, peers};

/// The slow lookups of one call. Until this is dropped, no other call edits the files that this one would change.
#[derive(Default)]
pub struct DeferredLookups {
    requested: RefCell<Vec<SearchScope>>,
    searched: RefCell<Vec<(SearchScope, Rc<FileSecrets>)>>,
    locks: RefCell<Vec<EditLock>>,
    /// The placeholders to ask other gateways for.
    unknown: RefCell<BTreeSet<String>>,
    /// One of those is unknown to them too, so the call will be refused whatever the others are.
    has_lost_placeholder: Cell<bool>,
}

impl DeferredLookups {
    /// Forgets what was found and lets other edits go ahead. This must come before any long wait.
    pub fn reset(&self) {
        self.searched.take();
        self.locks.take();
    }

    pub(super) fn request_from_peers(&self, placeholder: &str) {
        if !self.has_lost_placeholder.get() {
            self.unknown.borrow_mut().insert(placeholder.into());
        }
    }

    pub(super) fn get_or_request_search(&self, scope: SearchScope) -> Rc<FileSecrets> {
        if let Some((_, found)) = self.searched.borrow().iter().find(|(done, _)| *done == scope) {
            return found.clone();
        }
        let mut requested = self.requested.borrow_mut();
        if !requested.contains(&scope) {
            requested.push(scope);
        }
        Rc::default()
    }
}

impl VaultLookups<'_> {
    /// Makes the lookups that the policy has asked for. Returns whether there were any.
    pub async fn run_deferred(&self, roots: impl FnOnce() -> Option<Vec<PathBuf>>) -> bool {
        if !self.deferred.unknown.borrow().is_empty() {
            Box::pin(self.ask_peers()).await;
        } else if !self.deferred.requested.borrow().is_empty() {
            Box::pin(self.search_disk(roots())).await;
        } else {
            return false;
        }
        true
    }

    async fn ask_peers(&self) {
        let (placeholders, state) = (self.deferred.unknown.take(), self.engine.places.state.clone());
        let (count, context) = (placeholders.len(), self.context.to_owned());
        let ask = move |placeholder: String| Some((peers::ask(&state, Some(&context), &placeholder)?, placeholder));
        let answers: Vec<_> = run_blocking(|| placeholders.into_iter().map_while(ask).collect()).await;
        self.deferred.has_lost_placeholder.set(answers.len() < count);
        for (secret, placeholder) in answers {
            self.vault.secrets.put(placeholder, secret.into());
        }
    }

    async fn search_disk(&self, roots: Option<Vec<PathBuf>>) {
        let job = SearchJob {
            scopes: self.deferred.requested.take(),
            locks: self.deferred.locks.take(),
            server: self.server.into(),
            files: self.settings().map_or(ServerFiles::Remote, |server| ServerFiles::with_roots(&server, roots)),
            scanner: self.vault.scanner(self.engine, self.server),
            state: self.engine.places.state.clone(),
        };
        let (outcomes, locks) = run_blocking(|| job.run()).await;
        self.deferred.locks.replace(locks);
        for outcome in outcomes {
            let found = self.add_what_was_read(&outcome.scope, outcome.found, outcome.is_contended);
            self.deferred.searched.borrow_mut().push((outcome.scope, found.into()));
        }
    }

    /// Adds what the vault knows to what a search has `found` on this machine.
    fn add_what_was_read(&self, scope: &SearchScope, found: Option<FileSecrets>, is_contended: bool) -> FileSecrets {
        let is_out_of_reach = found.is_none();
        let mut found = found.unwrap_or_default();
        if let SearchScope::Changed(_) | SearchScope::Staged(_) = scope {
            // An edit's answer or a later diff may show a secret without the line that marks it as one.
            for secret in found.secrets.iter().take(MOST_KNOWN_VALUES) {
                self.vault.remember_value(self.server, &secret.spelling);
            }
        }
        if is_contended {
            found.obstacle = Some(EditObstacle::OtherCall);
        } else if is_out_of_reach {
            found.obstacle = Some(EditObstacle::OutOfReach);
        }
        // The server may see files that this process cannot, and another call may be putting a secret back.
        if found.obstacle.is_some() || matches!(scope, SearchScope::Moved(_)) {
            let searched: BTreeSet<_> = found.secrets.iter().filter_map(|secret| secret.file.as_deref()).collect();
            let is_missed = |file: &Path| is_in_scope(file, scope) && !searched.iter().any(|own| is_under(own, file));
            // The same path on two machines need not be the same file.
            let may_share_disk = match scope {
                SearchScope::Changed(_) => !is_out_of_reach,
                SearchScope::Moved(_) => self.settings().is_some_and(|server| server.settings.url.is_none()),
                SearchScope::Staged(_) => true,
            };
            let is_same_disk = |secret: &WithheldSecret| secret.server == self.server || may_share_disk;
            let read = self
                .vault
                .secrets
                .matching(|secret| is_same_disk(secret) && secret.file.as_deref().is_some_and(is_missed));
            found.secrets.extend(read);
        }
        let in_texts = found.texts.iter_mut().flat_map(|text| &mut text.secrets).map(|(_, secret)| secret);
        for secret in found.secrets.iter_mut().chain(in_texts) {
            *secret = self.with_current_injection(secret.clone());
        }
        found
    }
}

fn is_in_scope(file: &Path, scope: &SearchScope) -> bool {
    match scope {
        SearchScope::Staged(staging) if !staging.pathspecs.is_empty() => {
            staging.pathspecs.iter().any(|path| is_under(file, &tidied(&staging.repository.join(path))))
        }
        _ => is_under(file, scope.path()),
    }
}

/// All that the other thread needs.
struct SearchJob {
    scopes: Vec<SearchScope>,
    locks: Vec<EditLock>,
    server: String,
    files: ServerFiles,
    scanner: Arc<Scanner>,
    state: PathBuf,
}

struct SearchOutcome {
    scope: SearchScope,
    /// `None` if there was nothing here to search.
    found: Option<FileSecrets>,
    /// Another call still has the turn to edit one of the files.
    is_contended: bool,
}

impl SearchJob {
    fn run(mut self) -> (Vec<SearchOutcome>, Vec<EditLock>) {
        let needed: Vec<_> = self.scopes.iter().map(|scope| self.lock_numbers(scope)).collect();
        let deadline = Instant::now() + EditLock::LONGEST_WAIT;
        // In order, so that two calls do not each wait for a lock that the other has.
        for &number in needed.iter().flatten().collect::<BTreeSet<_>>() {
            if !self.has_lock(number) {
                self.locks.extend(EditLock::wait_for(&self.state, number, deadline));
            }
        }
        let outcomes = self.scopes.iter().zip(needed).map(|(scope, numbers)| SearchOutcome {
            scope: scope.clone(),
            found: FileSearch::run(&self.server, &self.files, &self.scanner, scope),
            is_contended: !numbers.into_iter().all(|number| self.has_lock(number)),
        });
        (outcomes.collect(), self.locks)
    }

    fn lock_numbers(&self, scope: &SearchScope) -> Vec<u8> {
        let SearchScope::Changed(path) = scope else { return Vec::new() };
        self.files.locate(path).iter().map(|file| EditLock::number_of(&file.local)).collect()
    }

    fn has_lock(&self, number: u8) -> bool {
        self.locks.iter().any(|lock| lock.number == number)
    }
}
