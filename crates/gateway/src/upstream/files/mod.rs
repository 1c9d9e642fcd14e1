//! Brings what a sandbox's supervisor reports about files to the calls that are running, and to the user.

mod notices;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::Notify;
use toolweir_policy::class::Effect;
use toolweir_policy::decide::provenance::may_send_private_data;
use toolweir_policy::{Call, Refusal, RefusalCode};
use toolweir_sandbox::{Confined, FileReport, Home, PendingChange, RefusalReason};
use toolweir_wire::{Doc, array, quote};

use super::link::{Listener, ServerEvent};
use notices::Notice;
pub use notices::{about_set_aside, shown};

use toolweir_engine::{Authorized, Caller};

/// The most notices that one call, or one run of a server, gives rise to.
const NOTICES: usize = 16;

/// The most that a result spells out.
const SHOWN: usize = 4;

/// A draft that is older than this is taken to have been left.
const SAVING: Duration = Duration::from_secs(5);

pub struct Files {
    pub sandbox: Confined,
    calls: RefCell<Vec<Rc<Activity>>>,
    /// A command may run on after its call, and the next call then tells of it.
    between_calls: Activity,
    has_answered: Cell<bool>,
    listener: Listener,
    told: RefCell<BTreeSet<String>>,
    /// The files that it has begun beside a granted one and not renamed, and since when.
    drafts: RefCell<BTreeMap<String, Instant>>,
}

/// What has happened to files during one call. The supervisor cannot tell which of several calls a thread works for.
#[derive(Default)]
struct Activity {
    was_declined: Cell<bool>,
    /// Only an approved write may ask, and only until the user has said no.
    may_ask: Cell<bool>,
    changes: RefCell<VecDeque<Change>>,
    changed: Notify,
    notices: RefCell<Vec<Notice>>,
}

/// A change to a protected place that the server is waiting to make.
pub struct Change {
    pub path: String,
    pub place: String,
    pub waiting: PendingChange,
}

/// Follows the reports until it is dropped.
pub struct Watch {
    files: Rc<Files>,
    /// `None` for a server about which there are no reports.
    call: Option<Rc<Activity>>,
    sent: Option<SystemTime>,
}

/// What a watch has seen.
#[derive(Default)]
pub struct Seen {
    notices: Vec<Notice>,
    /// When the call was sent, if it is a write.
    sent: Option<SystemTime>,
}

impl Seen {
    /// The paths in the notices, as a JSON array, if there are any. A server chooses them, so they must be inspected.
    pub fn paths(&self) -> Option<Doc> {
        let paths = self.notices.iter().map(|notice| quote(notice.path()));
        (!self.notices.is_empty()).then(|| Doc::parse(array(paths)).expect("quoted texts are JSON"))
    }
}

/// What to tell the model about a call that has been answered, and whether the call must count as failed.
pub fn sentences(
    caller: &Caller,
    files: &Files,
    authorized: &Authorized,
    call: Call<'_>,
    Seen { mut notices, sent }: Seen,
    has_failed: bool,
) -> (Vec<String>, bool) {
    let (permit, server) = (authorized.permit(), authorized.server());
    let (sandbox, paths, is_write) = (&files.sandbox, &caller.engine.paths, permit.class().effect == Effect::Write);
    // Programs try many writes that they can do without. One matters if the call names it, or it belongs to a data file.
    let matters = |path: &Path| {
        sandbox.is_beside_data_file(path)
            || path.file_name().is_some_and(|name| call.arguments.raw().contains(&*name.to_string_lossy()))
    };
    notices.retain(
        |notice| !matches!(notice, Notice::Refused(path, RefusalReason::NotGranted) if !matters(Path::new(path))),
    );
    if has_failed && notices.is_empty() {
        notices.extend(notices::about_failure(sandbox, paths, call.arguments, is_write));
    }
    let mut diverted =
        Vec::from_iter(sent.and_then(|sent| notices::about_missed_write(sandbox, paths, call.arguments, sent)));
    // A profile has granted all that is worth keeping.
    if (!files.has_answered.replace(true) || is_write) && server.settings.builtin.is_none() {
        let shadowed =
            sandbox.shadowed(&paths.home).into_iter().map(|path| Notice::Shadowed(path.to_string_lossy().into()));
        diverted.extend(shadowed.filter(|notice| files.tell(notice)).take(SHOWN));
    }
    for notice in &diverted {
        files.tell(notice);
    }
    notices.extend(diverted);

    notices.sort_by_key(|notice| !notice.fails_a_write());
    let sentence = |notice: &Notice| format!("Toolweir: {}", caller.mask(&server.name, &notice.sentence()));
    let more = (notices.len() > SHOWN).then(|| "Toolweir: the same goes for more files.".into());
    (
        notices.iter().take(SHOWN).map(sentence).chain(more).collect(),
        is_write && notices.first().is_some_and(Notice::fails_a_write),
    )
}

/// Before a call: a server that is sent another's private data could store it, and give it to any later context.
pub async fn note_input(caller: &Caller, server: &str, home: &Home) -> Result<(), Refusal> {
    // So could one that may read a file in this context only.
    let has_private_input = |context: &_| may_send_private_data(context, server) || !caller.paths_of(server).is_empty();
    if home.awaits_private_input() && has_private_input(&*caller.context().await?) {
        home.note_private_input().map_err(|error| {
            Refusal::new(
                RefusalCode::StateUnavailable,
                format!("Toolweir cannot write its own state ({error}), so the call was not sent"),
            )
        })?;
    }
    Ok(())
}

impl Files {
    pub fn new(sandbox: Confined, listener: Listener) -> Rc<Self> {
        Rc::new(Self {
            sandbox,
            calls: RefCell::default(),
            between_calls: Activity::default(),
            has_answered: Cell::new(false),
            listener,
            told: RefCell::default(),
            drafts: RefCell::default(),
        })
    }

    /// Ends with the sandbox.
    pub async fn follow_reports(&self) {
        let Some(reports) = &self.sandbox.reports else { return };
        loop {
            let has_drafts = !self.drafts.borrow().is_empty();
            tokio::select! {
                report = reports.next() => match report {
                    Some((report, waiting)) => self.route(report, waiting),
                    None => return self.tell_of_drafts(Duration::ZERO),
                },
                () = tokio::time::sleep(SAVING), if has_drafts => {}
            }
            self.tell_of_drafts(SAVING);
            // A server can keep the socket ready for ever.
            tokio::task::yield_now().await;
        }
    }

    /// Takes in those that have been sent already.
    pub fn receive_reports(&self) {
        let sent = std::iter::from_fn(|| self.sandbox.reports.as_ref()?.sent());
        sent.take(NOTICES * NOTICES).for_each(|(report, waiting)| self.route(report, waiting));
    }

    /// A server may also save between calls, and only the user can hear of that.
    fn tell_of_drafts(&self, age: Duration) {
        let old: Vec<_> = self.drafts.borrow_mut().extract_if(.., |_, begun| begun.elapsed() >= age).collect();
        for (path, _) in old {
            self.tell(&Notice::Unsaved(path));
        }
    }

    /// Before a call is sent.
    pub fn watch(self: &Rc<Self>, effect: Effect) -> Watch {
        let is_write = effect == Effect::Write;
        let call = self.sandbox.reports.as_ref().map(|_| {
            Rc::new(Activity {
                may_ask: Cell::new(is_write),
                notices: self.between_calls.notices.take().into(),
                ..Activity::default()
            })
        });
        self.calls.borrow_mut().extend(call.clone());
        Watch { files: self.clone(), call, sent: is_write.then(SystemTime::now) }
    }

    /// Returns whether it was news.
    fn tell(&self, notice: &Notice) -> bool {
        let sentence = notice.sentence();
        let is_news = self.told.borrow().len() < NOTICES && self.told.borrow_mut().insert(sentence.clone());
        if is_news {
            (self.listener)(ServerEvent::Notice(sentence));
        }
        is_news
    }

    fn route(&self, report: FileReport, waiting: PendingChange) {
        let calls = self.calls.borrow().clone();
        let notice = match report {
            FileReport::Change { path, place } => match calls.iter().find(|call| call.may_ask.get()) {
                Some(call) => {
                    call.changes.borrow_mut().push_back(Change { path, place, waiting });
                    return call.changed.notify_one();
                }
                None if calls.iter().any(|call| call.was_declined.get()) => Notice::Declined(path),
                None => Notice::Unapproved(path),
            },
            FileReport::Tried(tried) => return (self.listener)(ServerEvent::Tried(tried)),
            FileReport::Refused { path, why } => Notice::Refused(path, why),
            FileReport::Drafted { path } => {
                self.drafts.borrow_mut().insert(path.clone(), Instant::now());
                return calls.iter().for_each(|call| call.note(Notice::Unsaved(path.clone())));
            }
            FileReport::Settled { path } => {
                self.drafts.borrow_mut().remove(&path);
                let settled = Notice::Unsaved(path);
                return calls.iter().for_each(|call| call.notices.borrow_mut().retain(|notice| *notice != settled));
            }
        };
        if !matches!(notice, Notice::Refused(_, RefusalReason::NotGranted) | Notice::Declined(_)) {
            self.tell(&notice);
        }
        if calls.is_empty() && !notice.fails_a_write() {
            self.between_calls.note(notice.clone());
        }
        calls.iter().for_each(|call| call.note(notice.clone()));
    }
}

impl Activity {
    fn note(&self, notice: Notice) {
        let mut notices = self.notices.borrow_mut();
        // Each kind has room of its own, so that many harmless refusals cannot push out a lost write.
        let kind =
            |notice: &Notice| (notice.fails_a_write(), matches!(notice, Notice::Refused(_, RefusalReason::NotGranted)));
        if notices.iter().filter(|known| kind(known) == kind(&notice)).count() < NOTICES && !notices.contains(&notice) {
            notices.push(notice);
        }
    }
}

impl Watch {
    /// The next change to a protected place that waits for the user.
    pub async fn next_change(&self) -> Change {
        let Some(call) = &self.call else { return std::future::pending().await };
        loop {
            if let Some(change) = call.changes.borrow_mut().pop_front() {
                return change;
            }
            call.changed.notified().await;
        }
    }

    pub fn may_ask(&self) -> bool {
        self.call.as_ref().is_some_and(|call| call.may_ask.get())
    }

    /// Refuses a change, and every later one of this call. `is_unanswered` says that the user has not said no yet.
    pub fn decline(&self, change: Change, is_unanswered: bool) {
        if let Some(call) = &self.call {
            call.may_ask.set(false);
            call.was_declined.set(true);
            call.note(if is_unanswered { Notice::Unanswered(change.path) } else { Notice::Declined(change.path) });
        }
    }

    /// Once the server has answered.
    pub fn finish(self) -> Seen {
        let Some(call) = &self.call else { return Seen { notices: Vec::new(), sent: self.sent } };
        call.may_ask.set(false);
        self.files.receive_reports();
        Seen { notices: call.notices.take(), sent: self.sent }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.files.calls.borrow_mut().retain(|call| self.call.as_ref().is_none_or(|own| !Rc::ptr_eq(call, own)));
    }
}
