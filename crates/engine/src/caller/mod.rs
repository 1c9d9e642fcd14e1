//! One client's view of its context: kept fresh from the shared state, and added to as the model reads.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use toolweir_inspect::runs::Runs;
use toolweir_inspect::secrets::{SIGNED_LINK, is_one_address};
use toolweir_policy::builtin::SOURCE;
use toolweir_policy::class::Returns;
use toolweir_policy::decide::context::{ContextState, Lookups};
use toolweir_policy::decide::restore::Withheld;
use toolweir_policy::servers::catalog::Server;
use toolweir_policy::{Refusal, hosts, path_arguments};
use toolweir_sandbox::granted_paths;
use toolweir_sqlite::State;
use toolweir_store::audit::AuditEvent as Event;
use toolweir_store::audit::LoggedVerdict;
use toolweir_store::contexts::{ClientIdentity as Identity, LabelKind as Label};
use toolweir_store::fingerprints::{FingerprintSet as Shelf, Fingerprints as Prints};
use toolweir_store::queue::{EntryKind as Kind, QueueEntry as Entry};
use toolweir_store::untrusted_writes::StorageExtent as Extent;
use toolweir_store::{Generation, Principal, StoreError, resolve_path};
use toolweir_wire::Json;

use crate::Engine;
use crate::vault::{ServerLookups, Vault};

const TOUCH: Duration = Duration::from_secs(60);
const RECENT_TEXTS: usize = 4096;

pub struct Caller {
    pub engine: Rc<Engine>,
    pub vault: Vault,
    pub principal: Principal,
    identity: RefCell<Identity>,
    touched: Cell<Option<Instant>>,
    seen: RefCell<Option<Seen>>,
    runs: Cell<Option<Runs>>,
}

struct Seen {
    generation: Generation,
    holdings: Rc<ContextState>,
    has_tainted: bool,
    prints: Prints,
    /// Results often come twice: as text and as structure, or from a repeated call.
    recent_texts: HashSet<u64>,
}

impl Caller {
    pub fn new(engine: Rc<Engine>, identity: Identity) -> Self {
        Self {
            engine,
            vault: Vault::default(),
            principal: identity.principal().clone(),
            identity: RefCell::new(identity),
            touched: Cell::new(None),
            seen: RefCell::default(),
            runs: Cell::new(None),
        }
    }

    /// Takes note of the client's own id for the conversation, which joins this context with any that had it before.
    pub fn note_conversation(&self, id: &str) {
        if let Identity::Found { conversation, .. } = &mut *self.identity.borrow_mut()
            && conversation.as_deref() != Some(id)
        {
            *conversation = Some(id.into());
            self.touched.set(None);
        }
    }

    /// As it is now, whichever process changed it last.
    pub fn holdings(&self) -> Result<Rc<ContextState>, Refusal> {
        self.engine.with_state(|state| self.refresh(state))
    }

    /// As it was last read, for the log.
    pub fn name(&self) -> String {
        self.seen.borrow().as_ref().map(|seen| seen.holdings.name.clone()).unwrap_or_default()
    }

    /// How to shed old labels, for the first question after a long rest and for each that is asked only for labels.
    /// They do not lapse, since the old conversation may have been resumed.
    pub fn advice_on_old_labels(&self, is_for_labels: bool) -> Option<String> {
        let name = self.name();
        let is_due =
            |state: &State| Ok(state.has_old_label(&name, false)? && (state.take_rest(&name)? || is_for_labels));
        self.engine.with_state(is_due).ok()?.then(|| self.reset_advice())
    }

    /// The same for a call that `context.apart` refuses, which raises no question.
    pub fn advise_on_rival(&self, server: &str) {
        if self.engine.with_state(|state| state.has_old_label(&self.name(), true)) == Ok(true) {
            let reason = format!("It is kept apart from a server that the model has used.{}", self.reset_advice());
            self.tell(Entry { context: self.name(), ..Entry::about(Kind::Notice, server, "", &reason) });
        }
    }

    fn reset_advice(&self) -> String {
        format!(
            " Some of what the model read is more than six hours old. When you start a new conversation, run `toolweir context reset {}`.",
            self.name()
        )
    }

    pub fn event<'a>(&self, server: &'a str, tool: &'a str, verdict: LoggedVerdict, reason: &'a str) -> Event<'a> {
        let [server, tool, reason] = [server, tool, reason].map(Into::into);
        Event { server, tool, verdict, reason, context: self.name().into(), ..Event::by(&self.principal) }
    }

    /// Puts something before the user, once, on behalf of this context's principal. No call waits for it.
    pub fn tell(&self, entry: Entry) {
        self.engine.tell(&Entry { principal: self.principal.clone(), ..entry });
    }

    fn refresh(&self, state: &State) -> Result<Rc<ContextState>, StoreError> {
        let identity = self.identity.borrow();
        if self.touched.get().is_none_or(|touched| touched.elapsed() > TOUCH) {
            state.enter_context(&identity, self.engine.catalog().config.context.idle_hours)?;
            self.touched.set(Some(Instant::now()));
        }
        let mut seen = self.seen.borrow_mut();
        if let Some(seen) = seen.as_ref().filter(|seen| state.is_unchanged_since(seen.generation)) {
            return Ok(seen.holdings.clone());
        }
        let loaded = state.load_context(&identity)?;
        let (generation, holdings, has_tainted) =
            (loaded.generation, Rc::new(loaded.state), loaded.has_untrusted_writes);
        let kept = seen
            .take()
            .filter(|seen| seen.holdings.epoch == holdings.epoch)
            .map(|seen| (seen.prints, seen.recent_texts));
        let (prints, recent_texts) =
            kept.unwrap_or_else(|| (Prints::new(&self.engine.places.state, &holdings.epoch), HashSet::new()));
        *seen = Some(Seen { generation, holdings: holdings.clone(), has_tainted, prints, recent_texts });
        Ok(holdings)
    }

    /// Records that the model is about to read something. Returns what the context held before.
    pub fn label(&self, server: &str, tool: &str, returns: Returns) -> Result<Rc<ContextState>, Refusal> {
        let holdings = self.holdings()?;
        let is_known = |(known_server, known_tool): &(String, String)| known_server == server && known_tool == tool;
        let labels = [
            (Label::Used, !holdings.used.contains(server)),
            (Label::Private, returns.private && !holdings.private.contains(server)),
            (Label::Untrusted, returns.untrusted && !holdings.untrusted.iter().any(is_known)),
        ];
        labels
            .into_iter()
            .filter(|(_, is_new)| *is_new)
            .try_for_each(|(label, _)| self.add_label(label, server, tool))?;
        Ok(holdings)
    }

    pub fn add_label(&self, label: Label, server: &str, tool: &str) -> Result<(), Refusal> {
        self.engine.with_state(|state| state.label(&self.identity.borrow(), label, server, tool))
    }

    pub fn runs(&self) -> Result<Runs, Refusal> {
        if let Some(runs) = self.runs.get() {
            return Ok(runs);
        }
        let key = self.engine.with_state(|state| state.keyed(&[b"runs"]))?.0;
        let runs = Runs(std::array::from_fn(|position| u64::from_le_bytes(key.as_chunks().0[position])));
        self.runs.set(Some(runs));
        Ok(runs)
    }

    pub fn remember_private(&self, server: &str, prints: &[u64]) -> Result<(), Refusal> {
        let whole =
            prints.iter().fold(self.runs()?.0[0] ^ server.len() as u64, |whole, print| whole.rotate_left(7) ^ print);
        let whole = server.bytes().fold(whole, |whole, byte| whole.rotate_left(8) ^ u64::from(byte));
        self.with_seen(|seen| {
            if !prints.is_empty() && !seen.recent_texts.contains(&whole) {
                seen.prints.add(Shelf::Private(server), prints)?;
                if seen.recent_texts.len() >= RECENT_TEXTS || prints.len() > RECENT_TEXTS * 16 {
                    seen.recent_texts.clear();
                }
                seen.recent_texts.insert(whole);
            }
            Ok(())
        })
    }

    /// `addresses` are in their plain spelling.
    pub fn give<'a>(&self, addresses: impl IntoIterator<Item = &'a str>) -> Result<(), Refusal> {
        let prints = addresses.into_iter().map(|address| self.address_print(address)).collect::<Result<Vec<_>, _>>()?;
        self.with_seen(|seen| seen.prints.add(Shelf::Addresses, &prints))
    }

    fn address_print(&self, address: &str) -> Result<u64, Refusal> {
        Ok(u64::from_le_bytes(self.engine.with_state(|state| state.keyed(&[address.as_bytes()]))?.0.as_chunks().0[0]))
    }

    fn with_seen<T>(&self, work: impl FnOnce(&mut Seen) -> Result<T, StoreError>) -> Result<T, Refusal> {
        if self.seen.borrow().is_none() {
            self.holdings()?;
        }
        self.engine.with_state(|_| work(self.seen.borrow_mut().as_mut().expect("it was read just above")))
    }

    /// Whether a call touches something that was written from a context with untrusted content.
    pub fn touches_tainted(&self, server: &Server, arguments: Json<'_>) -> Result<bool, Refusal> {
        if !self.with_seen(|seen| Ok(seen.has_tainted))? {
            return Ok(false);
        }
        let extent = self.extent(server, arguments);
        let is_tainted = |extent| self.engine.with_state(|state| state.is_tainted(&server.name, &extent));
        let names_no_path = matches!(extent, Extent::Whole);
        if is_tainted(extent)? {
            return Ok(true);
        } else if !names_no_path {
            return Ok(false);
        }
        // It may read any file in the grants, whoever wrote it. The working directory stands for the client's folders.
        let Ok(grants) = granted_paths(&server.settings, std::env::current_dir().ok().as_slice()) else {
            return Ok(true);
        };
        is_tainted(Extent::Paths(grants.iter().filter_map(|grant| resolve_path(grant).ok()).collect()))
    }

    /// Before a write: marks what it writes, if the model may be acting on a stranger's words or is moving marked text.
    pub fn note_write(&self, server: &Server, tool: &str, arguments: Json<'_>) -> Result<(), Refusal> {
        let holdings = self.holdings()?;
        // A tool's own confirmations are no reason to doubt what it stores.
        let is_steered = holdings.untrusted.iter().any(|(source, by)| *source != server.name || by != tool);
        let extent = self.extent(server, arguments);
        if is_steered
            || (matches!(&extent, Extent::Paths(paths) if paths.len() > 1)
                && self.touches_tainted(server, arguments)?)
        {
            self.engine.with_state(|state| state.taint(&server.name, &extent))?;
        }
        Ok(())
    }

    fn extent(&self, server: &Server, arguments: Json<'_>) -> Extent {
        let is_file_tool = server.exposure.writes_files || server.settings.sandbox.paths().next().is_some();
        let paths: Option<Vec<_>> =
            path_arguments(arguments, false).iter().map(|path| self.engine.paths.real(path)).collect();
        paths.filter(|paths| is_file_tool && !paths.is_empty()).map_or(Extent::Whole, Extent::Paths)
    }

    /// What the policy may look up while it judges a call to `server`.
    pub fn memory_for<'a>(&'a self, server: &'a str) -> impl Lookups + 'a {
        ServerLookups { caller: self, server }
    }
}

impl Lookups for ServerLookups<'_> {
    fn is_given(&self, address: &str) -> Result<bool, Refusal> {
        let print = self.caller.address_print(address)?;
        self.caller.with_seen(|seen| Ok(seen.prints.lookup(Shelf::Addresses)?(print)))
    }

    fn quoted_in(&self, texts: &[Cow<'_, str>]) -> Result<Vec<String>, Refusal> {
        let runs = self.caller.runs()?;
        self.caller.with_seen(|seen| {
            let mut quoted = Vec::new();
            // The built-in tools share a name, but one's text is new to where another goes.
            for source in seen.holdings.private.iter().filter(|source| *source != self.server || *source == SOURCE) {
                let is_remembered = seen.prints.lookup(Shelf::Private(source))?;
                // A link in a file is there to be followed, so of an address only the query counts against it.
                let quotes = |text: &Cow<'_, str>| match text.split_once('?').unwrap_or((text, "")) {
                    (page, query)
                        if source == self.server && !page.contains(' ') && hosts::of_web_url(page).is_some() =>
                    {
                        runs.quotes(query, &is_remembered)
                    }
                    _ => runs.quotes(text, &is_remembered),
                };
                quoted.extend(texts.iter().any(quotes).then(|| source.clone()));
            }
            Ok(quoted)
        })
    }

    fn secret_in(&self, name: &str, text: &str) -> Option<&'static str> {
        let found = self.caller.vault.scanner(&self.caller.engine, self.server).find_under(name, text);
        found.into_iter().map(|secret| secret.kind).find(|kind| *kind != SIGNED_LINK || !is_one_address(text))
    }

    fn withheld(&self) -> &dyn Withheld {
        self
    }
}
