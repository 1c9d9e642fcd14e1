//! The last step of a review: write the pins to the lock, log the decisions, and tidy the queue.

use toolweir_policy::config::Grants;
use toolweir_policy::pins::lock::{ListKind, Lock, Pins};
use toolweir_policy::servers::approval::Decider;
use toolweir_policy::servers::catalog::{Catalog, ReviewStatus, Server};
use toolweir_policy::servers::review::Item;
use toolweir_store::answers::AnswerChannel;
use toolweir_store::audit::LoggedVerdict;
use toolweir_store::audit::{AuditEvent, AuditLog};
use toolweir_store::grants::GrantKind;
use toolweir_store::queue::{Enqueued, EntryKind, QueueEntry};
use toolweir_store::reviews::ItemDecision;
use toolweir_store::{Principal, StoreError};

use super::assessment::Conclusion;
use super::launch::has_same_launch;
use crate::questions::UserReply;
use crate::text::count;
use crate::{Admin, AdminError};

impl Admin {
    /// Saves several reviews with one write of the lock.
    ///
    /// A review is not saved if the server's pins or settings have changed since it began: it would undo another
    /// review's approvals, or report as approved a server that does not start. The others are saved all the same.
    pub async fn save_reviews(&self, conclusions: &[Conclusion<'_>]) -> Result<(), AdminError> {
        let decided = conclusions.iter().filter(|conclusion| conclusion.assessment.decider() != Decider::Nobody);
        let (to_save, refused): (Vec<_>, Vec<_>) = decided.partition(|conclusion| conclusion.is_to_be_saved);
        let (log, mut saved, mut outdated, mut logged) = (self.open_log(), Vec::new(), Vec::new(), Ok(()));
        // Projects that were confirmed earlier may have been confirmed only for reading.
        for conclusion in to_save.iter().filter(|conclusion| conclusion.makes_projects_writable()) {
            self.store.forget_projects(&conclusion.server().name).await?;
        }
        if !to_save.is_empty() {
            let configured = Catalog::new(self.places.read_config()?, &Lock::default(), &self.places.home);
            self.places.change_lock(|lock| {
                let mut as_seen_here = lock.clone();
                as_seen_here.follow_to(&std::env::current_dir().unwrap_or_default());
                (saved, outdated) = to_save.into_iter().partition(|it| it.is_current(&configured, &as_seen_here));
                // The log comes first, so that nothing is approved without a record of it.
                logged = saved.iter().try_for_each(|conclusion: &&Conclusion<'_>| conclusion.log_pins(&log));
                if logged.is_ok() {
                    // Pins that have only followed the server to this directory stay as they are stored.
                    let changed = saved.iter().filter(|it| !it.has_pins_of(&as_seen_here));
                    lock.servers.extend(changed.map(|it| (it.server().name.clone(), it.pins.clone())));
                }
            })?;
        }
        logged?;
        for conclusion in &saved {
            if let Some(folder) = &conclusion.assessment.examination.project {
                self.confirm_project(&conclusion.server().name, folder, conclusion.assessment.reviewer.channel).await?;
            }
            self.withdraw_settled_questions(conclusion).await?;
        }
        // A refused update leaves the old packages in place, and its items say nothing about those.
        let refused = refused.into_iter().filter(|conclusion| conclusion.server().status == ReviewStatus::Unreviewed);
        for conclusion in saved.into_iter().chain(refused) {
            self.remember_decisions(conclusion, &log).await?;
        }
        if !outdated.is_empty() {
            return Err(AdminError::OutdatedReview(outdated.iter().map(|it| it.server().name.clone()).collect()));
        }
        Ok(())
    }

    /// Takes the user's word that `folder` is a project that the server may use, so that its first call does not ask.
    async fn confirm_project(&self, server: &str, folder: &str, channel: AnswerChannel) -> Result<(), AdminError> {
        if self.store.has_grant(&Principal::Local, GrantKind::Root, server, folder).await? {
            return Ok(());
        }
        // Only an answer to a question adds a grant, since that is what logs it.
        let entry = QueueEntry::about(EntryKind::Root, server, folder, "A review proposes this project folder.");
        if let Enqueued::New(id) | Enqueued::Merged(id) = self.store.enqueue(entry.digest(), &entry, 0).await? {
            self.answer(&id, &UserReply::Yes, channel).await?;
            self.store.spend_answer(&id).await?;
        }
        Ok(())
    }

    /// Leaves in the queue only what still needs a review: the items left out, and those of a list that failed.
    async fn withdraw_settled_questions(&self, conclusion: &Conclusion<'_>) -> Result<(), StoreError> {
        let Conclusion { assessment, pins, .. } = conclusion;
        let left = assessment.items().iter().filter(|item| assessment.review.is_left(item));
        let notices: Vec<_> = left.filter_map(|item| item.change.notice(pins)).collect();
        let is_unsettled = |entry: &QueueEntry| {
            let is_unlisted = |kind| assessment.offer.list(kind).is_err() && pins.list(kind).contains_key(&entry.tool);
            notices.iter().any(|(subject, reason)| entry.tool == *subject && entry.reason == *reason)
                || ListKind::ALL.into_iter().any(is_unlisted)
        };
        self.store.withdraw(&conclusion.server().name, EntryKind::Review, &is_unsettled).await
    }

    /// Logs each no of a person, and stores what was left out, so that the next review can say so.
    async fn remember_decisions(&self, conclusion: &Conclusion<'_>, log: &AuditLog) -> Result<(), StoreError> {
        let assessment = &conclusion.assessment;
        let decision_on = |item: &Item<'_>| match item.is_approved {
            true => ItemDecision::Approved,
            false if assessment.decider() == Decider::Person && item.can_be_approved() => ItemDecision::Declined,
            false => ItemDecision::Skipped,
        };
        let mut decisions = Vec::new();
        for item in assessment.items().iter().filter(|item| item.is_approved || assessment.review.is_left(item)) {
            if decision_on(item) == ItemDecision::Declined {
                let subject = item.change.notice(&conclusion.pins).map_or("", |(subject, _)| subject);
                log.append(&conclusion.event(LoggedVerdict::Declined, subject, item.label()))?;
            }
            decisions.push((item.key(), decision_on(item)));
        }
        self.store.record_review(&conclusion.server().name, &decisions).await
    }
}

impl Conclusion<'_> {
    fn server(&self) -> &Server {
        &self.assessment.examination.server
    }

    /// Whether the config still has the launch that was reviewed, and the lock has the pins that this review began from
    /// or already those that it ends with.
    fn is_current(&self, configured: &Catalog, lock: &Lock) -> bool {
        let server = self.server();
        let has_same_pins = match lock.servers.get(&server.name) {
            Some(stored) => are_same(stored, &server.pins) || are_same(stored, &self.pins),
            None => server.status == ReviewStatus::Unreviewed,
        };
        has_same_pins && has_same_launch(configured, server)
    }

    fn makes_projects_writable(&self) -> bool {
        let writes_projects = |pins: &Pins| {
            let paths = pins.launch.0.get("sandbox.write").and_then(|paths| paths.as_array());
            paths.is_some_and(|paths| paths.iter().any(|path| path == Grants::ROOTS))
        };
        writes_projects(&self.pins) && !writes_projects(&self.server().pins)
    }

    fn has_pins_of(&self, lock: &Lock) -> bool {
        lock.servers.get(&self.server().name).is_some_and(|stored| are_same(stored, &self.pins))
    }

    /// Logs that the server was pinned, unless nothing new was approved.
    fn log_pins(&self, log: &AuditLog) -> Result<(), StoreError> {
        let approved = self.assessment.items().iter().filter(|item| item.is_approved).count();
        if approved == 0 && !self.assessment.examination.has_new_launch() {
            return Ok(());
        }
        log.append(&self.event(LoggedVerdict::Pinned, "", count(approved, "item")))
    }

    fn event<'e>(&'e self, verdict: LoggedVerdict, subject: &'e str, detail: String) -> AuditEvent<'e> {
        AuditEvent {
            server: self.server().name.as_str().into(),
            tool: subject.into(),
            verdict,
            reason: "review".into(),
            detail: detail.into(),
            ..AuditEvent::default()
        }
    }
}

fn are_same(one: &Pins, other: &Pins) -> bool {
    serde_json::to_string(one).ok() == serde_json::to_string(other).ok()
}
