//! Any config and lock load or give an error, a lock reads back as it was written, and any call gets a verdict.

use std::borrow::Cow;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use toolweir_policy::config::Config;
use toolweir_policy::decide::context::{ContextState, Lookups};
use toolweir_policy::decide::restore::{CleanedLines, FileSecrets, Place, SearchScope, Withheld, WithheldSecret};
use toolweir_policy::pins::launch::Launch;
use toolweir_policy::pins::lock::{Lock, Pins};
use toolweir_policy::pins::offer::Offer;
use toolweir_policy::servers::catalog::Catalog;
use toolweir_policy::{Call, Facts, Method, Paths, Refusal, Verdict, judge};
use toolweir_wire::{Digest, Doc};

/// A config, a lock, and a call's arguments.
pub fn check(input: &[u8]) {
    let [config, lock, arguments] = crate::split_parts(input);
    let (config, lock) = (Config::parse(&config).unwrap_or_default(), Lock::parse(&lock).unwrap_or_default());
    assert_eq!(Lock::parse(&lock.to_text()).unwrap().to_text(), lock.to_text());
    let Some(arguments) = Doc::parse(arguments).ok().filter(|arguments| arguments.root().is_object()) else { return };
    let holdings =
        ContextState { private: ["other".into()].into(), used: ["m".into()].into(), ..ContextState::default() };
    let paths = Paths { home: Path::new("/home/u").into(), resolve: |path| Ok(path.into()) };
    for server in Catalog::new(config, &lock, &paths.home).servers.values() {
        let server = &server.with_pins(Pins { launch: Launch::of(&server.settings), ..(*server.pins).clone() });
        let offer = Offer::as_pinned(&server.pins);
        for name in server.pins.tools.keys() {
            let call = Call { method: Method::Tool, name, arguments: arguments.root() };
            let (offer, holdings, paths) = (Some(&offer), &holdings, &paths);
            let facts = Facts {
                principal: &toolweir_policy::Principal::Local,
                server,
                call,
                offer,
                context: holdings,
                lookups: &Blank,
                consent: None,
                paid: &[],
                consented: &[],
                paths,
            };
            if let Verdict::Pass(permit) = judge(&facts) {
                assert!(
                    permit.class().effect == toolweir_policy::class::Effect::Read
                        || permit.grounds() == toolweir_policy::Grounds::Rule
                );
            }
        }
    }
}

struct Blank;

impl Lookups for Blank {
    fn is_given(&self, _: &str) -> Result<bool, Refusal> {
        Ok(false)
    }

    fn quoted_in(&self, _: &[Cow<'_, str>]) -> Result<Vec<String>, Refusal> {
        Ok(Vec::new())
    }

    fn secret_in(&self, _: &str, _: &str) -> Option<&'static str> {
        None
    }

    fn withheld(&self) -> &dyn Withheld {
        self
    }
}

impl Withheld for Blank {
    fn secret_behind(&self, _: &str) -> Option<Arc<WithheldSecret>> {
        None
    }

    fn has_seen(&self, _: Digest) -> bool {
        false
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
