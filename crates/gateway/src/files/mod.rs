//! Brings what a sandbox's supervisor reports about files to the calls that are running, and to the user.

mod consent;
mod notices;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use toolweir_policy::Refusal;
use toolweir_policy::class::Effect;
use toolweir_sandbox::{Confined, Home, Report, Waiting};

pub use consent::while_asking;
use notices::Notice;
pub use notices::about_set_aside;

use crate::Context;
use crate::guard::Cleared;

/// The most notices that one call, or one run of a server, gives rise to.
const NOTICES: usize = 16;

/// A draft that is older than this is taken to have been left.
const SAVING: Duration = Duration::from_secs(5);

pub struct Files {
    pub sandbox: Confined,
    calls: RefCell<Vec<Rc<Call>>>,
    /// Puts a sentence before the user.
    tell: Box<dyn Fn(&str)>,
    told: RefCell<BTreeSet<String>>,
    /// The files that it has begun beside a granted one and not renamed, and since when.
    drafts: RefCell<BTreeMap<String, Instant>>,
}

/// What has happened to files during one call. The supervisor cannot tell which of several calls a thread works for.
#[derive(Default)]
pub struct Call {
    /// Only an approved write may ask, and only until the user has said no.
    may_ask: Cell<bool>,
    changes: RefCell<VecDeque<Change>>,
    changed: Notify,
    notices: RefCell<Vec<Notice>>,
}

/// A change to a protected place that the server is waiting to make.
struct Change {
    path: String,
    place: String,
    waiting: Waiting,
}

/// Follows the reports until it is dropped.
pub struct Watch {
    files: Rc<Files>,
    call: Rc<Call>,
}

/// What to tell the model about a call that has been answered, and whether the call must count as failed.
pub fn sentences(
    context: &Context,
    Cleared { permit, server, link, .. }: &Cleared,
    call: toolweir_policy::Call<'_>,
    mut notices: Vec<Notice>,
    has_failed: bool,
) -> (Vec<String>, bool) {
    let is_write = permit.class().effect == Effect::Write;
    if let Some(files) = link.files.get().filter(|_| notices.is_empty()) {
        notices.extend(notices::about_named_paths(
            &files.sandbox,
            &context.gateway.paths,
            call.arguments,
            is_write,
            has_failed,
        ));
        notices.iter().filter(|_| !has_failed).for_each(|notice| files.tell(notice));
    }
    let sentence = |notice: &Notice| {
        format!("Toolweir: {}", context.vault.scanner(&context.gateway, &server.name).mask(&notice.sentence()))
    };
    (notices.iter().map(sentence).collect(), is_write && notices.iter().any(Notice::fails_a_write))
}

/// Before a call: a server that is sent another's private data could store it, and give it to any later context.
pub fn note_input(context: &Context, server: &str, home: &Home) -> Result<(), Refusal> {
    if home.awaits_private_input() && context.holdings()?.private.iter().any(|source| source != server) {
        home.note_private_input().map_err(|error| {
            Refusal::new(
                "state-unavailable",
                format!("Toolweir cannot write its own state ({error}), so the call was not sent"),
            )
        })?;
    }
    Ok(())
}

impl Files {
    pub fn new(sandbox: Confined, tell: impl Fn(&str) + 'static) -> Rc<Self> {
        Rc::new(Self {
            sandbox,
            calls: RefCell::default(),
            tell: Box::new(tell),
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

    /// A server may also save between calls, and only the user can hear of that.
    fn tell_of_drafts(&self, age: Duration) {
        let old: Vec<_> = self.drafts.borrow_mut().extract_if(.., |_, begun| begun.elapsed() >= age).collect();
        old.into_iter().for_each(|(path, _)| self.tell(&Notice::Unsaved(path)));
    }

    /// `None` for a server about which there are no reports.
    pub fn watch(self: &Rc<Self>, effect: Effect) -> Option<Watch> {
        self.sandbox.reports.as_ref()?;
        let call = Rc::new(Call { may_ask: Cell::new(effect == Effect::Write), ..Call::default() });
        self.calls.borrow_mut().push(call.clone());
        Some(Watch { files: self.clone(), call })
    }

    fn tell(&self, notice: &Notice) {
        let sentence = notice.sentence();
        if self.told.borrow().len() < NOTICES && self.told.borrow_mut().insert(sentence.clone()) {
            (self.tell)(&sentence);
        }
    }

    fn route(&self, report: Report, waiting: Waiting) {
        let calls = self.calls.borrow().clone();
        let notice = match report {
            Report::Change { path, place } => match calls.iter().find(|call| call.may_ask.get()) {
                Some(call) => {
                    call.changes.borrow_mut().push_back(Change { path, place, waiting });
                    return call.changed.notify_one();
                }
                None => Notice::Unapproved(path),
            },
            Report::Refused { path, why } => Notice::Refused(path, why),
            Report::Drafted { path } => {
                self.drafts.borrow_mut().insert(path.clone(), Instant::now());
                return calls.iter().for_each(|call| call.note(Notice::Unsaved(path.clone())));
            }
            Report::Settled { path } => {
                self.drafts.borrow_mut().remove(&path);
                let settled = Notice::Unsaved(path);
                return calls.iter().for_each(|call| call.notices.borrow_mut().retain(|notice| *notice != settled));
            }
        };
        self.tell(&notice);
        calls.iter().for_each(|call| call.note(notice.clone()));
    }
}

impl Call {
    fn note(&self, notice: Notice) {
        let mut notices = self.notices.borrow_mut();
        if (notices.len() < NOTICES || notice.fails_a_write() && !notices.iter().any(Notice::fails_a_write))
            && !notices.contains(&notice)
        {
            notices.push(notice);
        }
    }
}

impl Watch {
    /// What the model must be told, once the server has answered.
    pub fn finish(self) -> Vec<Notice> {
        self.call.may_ask.set(false);
        let sent = std::iter::from_fn(|| self.files.sandbox.reports.as_ref()?.sent());
        sent.take(NOTICES * NOTICES).for_each(|(report, waiting)| self.files.route(report, waiting));
        self.call.notices.take()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.files.calls.borrow_mut().retain(|call| !Rc::ptr_eq(call, &self.call));
    }
}
