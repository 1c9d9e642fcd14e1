//! An approved server `m`, and facts that a test can change.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use toolweir_inspect::definition::Neighbours;
use toolweir_inspect::secrets::Quoting;
use toolweir_policy::config::{Config, ServerConfig};
use toolweir_policy::decide::context::{Charge, ContextState, Lookups};
use toolweir_policy::decide::restore::{
    CleanedLines, FileSecrets, LineDigest, Meaning, Place, SearchScope, Withheld, WithheldSecret,
};
use toolweir_policy::pins::lock::{ListKind, Lock, Pins};
use toolweir_policy::pins::offer::{Listing, Offer};
use toolweir_policy::servers::catalog::{Catalog, Server};
use toolweir_policy::servers::review::Review;
use toolweir_policy::{Call, Consent, Facts, Method, Paths, Permit, Principal, Question, Refusal, Verdict, judge};
use toolweir_wire::Digest;

use crate::*;

pub const OWN_PLACEHOLDER: &str = "TOOLWEIR_SECRET_0000000000000001";
pub const OTHER_PLACEHOLDER: &str = "TOOLWEIR_SECRET_0000000000000002";
pub const DIARY: &str = "DIARY: a private text that is long enough to be recognised as such";

pub struct Scene {
    pub server: Rc<Server>,
    pub offer: Option<Offer>,
    pub context: ContextState,
    pub principal: Principal,
    pub consent: Option<Consent>,
    pub paid: Vec<Charge>,
    pub consented: Vec<String>,
}

pub fn tool(name: &str, is_read_only: bool) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": is_read_only}})
}

pub fn offering(tools: &Value) -> Offer {
    let mut offer = Offer::as_pinned(&Pins::default());
    let prompts = json!([{"name": "greet", "arguments": [{"name": "who"}]}]);
    for (kind, items) in [(ListKind::Tools, tools), (ListKind::Prompts, &prompts)] {
        let mut listing = Listing::default();
        listing.extend(kind, doc(items).root());
        offer.lists[kind as usize] = Ok(listing);
    }
    offer
}

/// `lines` go on from the table of the local server `m`.
pub fn catalog(lines: &str, pins: Option<Pins>) -> Catalog {
    let mut lock = Lock::default();
    lock.servers.extend(pins.map(|pins| ("m".into(), Rc::new(pins))));
    Catalog::new(Config::parse(&format!("[servers.m]\ncommand = 'm'\n{lines}")).unwrap(), &lock, &paths().home)
}

pub fn settings(lines: &str) -> ServerConfig {
    toolweir_policy::config::Profiles::default().apply(toml::from_str(lines).unwrap(), &paths().home)
}

/// `/link` leads to `/real/inner`.
pub fn paths() -> Paths {
    let resolve = |path: &Path| {
        Ok(path.iter().fold(PathBuf::new(), |real, part| match real.join(part) {
            _ if part == ".." => real.parent().unwrap_or(&real).into(),
            link if link == Path::new("/link") => "/real/inner".into(),
            next => next,
        }))
    };
    Paths { home: Path::new("/home/u").into(), resolve }
}

impl Scene {
    /// With the read `look` and the write `change`.
    pub fn new(lines: &str) -> Self {
        Self::with(lines, json!([tool("look", true), tool("change", false)]))
    }

    pub fn with(lines: &str, tools: Value) -> Self {
        let (offer, unreviewed) = (offering(&tools), catalog(lines, None));
        let mut review = Review::new(&unreviewed.servers[0], &offer, &Neighbours::default());
        for item in &mut review.items {
            item.is_approved = true;
            item.trust_hint();
        }
        Self {
            server: catalog(lines, Some(review.pins())).servers[0].clone(),
            offer: Some(offer.clone()),
            context: ContextState { used: ["m".into()].into(), visits_left: 1, ..ContextState::default() },
            principal: Principal::Local,
            consent: None,
            paid: Vec::new(),
            consented: Vec::new(),
        }
    }

    pub fn after_private(mut self, source: &str) -> Self {
        self.context.private.insert(source.into());
        self
    }

    pub fn after_untrusted(mut self, source: &str, tool: &str) -> Self {
        self.context.untrusted.insert((source.into(), tool.into()));
        self
    }

    pub fn suspended(mut self) -> Self {
        self.context.is_suspended = true;
        self
    }

    pub fn with_facts<T>(
        &self,
        method: Method,
        name: &str,
        arguments: &Value,
        work: impl FnOnce(&Facts<'_>) -> T,
    ) -> T {
        work(&Facts {
            principal: &self.principal,
            server: &self.server,
            call: Call { method, name, arguments: doc(arguments).root() },
            offer: self.offer.as_ref(),
            context: &self.context,
            lookups: self,
            consent: self.consent.as_ref(),
            paid: &self.paid,
            consented: &self.consented,
            paths: &paths(),
        })
    }

    /// The grounds of a pass, the code of a refusal, a charge, `ask` or `start`.
    pub fn outcome(&self, method: Method, name: &str, arguments: Value) -> String {
        match self.with_facts(method, name, &arguments, judge) {
            Verdict::Pass(permit) => permit.grounds().to_string(),
            Verdict::Refuse(refusal) => refusal.code.as_str().replace("rule", "forbidden"),
            Verdict::Costs(charge) => format!("{charge:?}"),
            Verdict::Ask(_) => "ask".into(),
            Verdict::NeedsServer => "start".into(),
        }
    }

    pub fn call(&self, tool: &str, arguments: Value) -> String {
        self.outcome(Method::Tool, tool, arguments)
    }

    pub fn question(&self, tool: &str, arguments: Value) -> Question {
        let Verdict::Ask(question) = self.with_facts(Method::Tool, tool, &arguments, judge) else {
            panic!("no question")
        };
        question
    }

    pub fn permit(&self, tool: &str, arguments: Value) -> Permit {
        let Verdict::Pass(permit) = self.with_facts(Method::Tool, tool, &arguments, judge) else { panic!("no permit") };
        permit
    }
}

impl Lookups for Scene {
    fn is_given(&self, address: &str) -> Result<bool, Refusal> {
        Ok(address.ends_with("given.example/page"))
    }

    fn quoted_in(&self, texts: &[Cow<'_, str>]) -> Result<Vec<String>, Refusal> {
        Ok(texts.iter().filter(|text| text.contains("DIARY")).map(|_| "diary".into()).collect())
    }

    fn secret_in(&self, name: &str, text: &str) -> Option<&'static str> {
        (name == "password" || text == "KEY").then_some("key")
    }

    fn withheld(&self) -> &dyn Withheld {
        self
    }
}

/// `m` has answered a call that had no arguments with a line that is just `OWN_PLACEHOLDER`.
impl Withheld for Scene {
    fn secret_behind(&self, placeholder: &str) -> Option<Arc<WithheldSecret>> {
        let [spelling, label, server] = ["r3st0red", "a key", "m"].map(String::from);
        let held = WithheldSecret { spelling, quoting: Quoting::None, label, server, file: None, is_injected: false };
        (placeholder == OWN_PLACEHOLDER).then(|| held.into())
    }

    fn has_seen(&self, sighting: Digest) -> bool {
        let place = Place::Record([].into()).key("m");
        sighting == LineDigest::new(OWN_PLACEHOLDER).sighting(place, OWN_PLACEHOLDER, Meaning::Secret)
    }

    fn search_files(&self, _: SearchScope) -> Rc<FileSecrets> {
        Rc::default()
    }

    fn hidden_text_in(&self, _: &Path) -> Option<Vec<String>> {
        None
    }

    fn has_cleaned_lines(&self) -> bool {
        false
    }

    fn cleaned_lines_at(&self, _: &Place) -> Vec<Rc<CleanedLines>> {
        Vec::new()
    }
}
