//! Tells the tokens that Toolweir itself puts into servers' requests from other secrets.

use std::cell::RefCell;
use std::rc::Rc;

use toolweir_inspect::secrets::Scanner;
use toolweir_policy::decide::restore::WithheldSecret;
use toolweir_secrets::{injected_values, known_values};

use crate::engine::Engine;

/// Caches a scanner that knows those tokens, with the configured secrets that it was built on.
#[derive(Default)]
pub struct InjectedTokens(RefCell<Option<(Scanner, Rc<Vec<String>>)>>);

impl InjectedTokens {
    pub fn include(&self, engine: &Engine, secret: &WithheldSecret) -> bool {
        let (configured, mut cached) = (engine.configured_secrets(), self.0.borrow_mut());
        cached.take_if(|(_, built_on)| !Rc::ptr_eq(built_on, &configured));
        let (scanner, _) = cached.get_or_insert_with(|| (scanner(engine, &configured), configured.clone()));
        secret.is_injected || scanner.holds_configured(&secret.spelling)
    }
}

/// Builds that scanner. The keyring is not read for this, so whatever came from it, or from a login,
/// counts as injected.
fn scanner(engine: &Engine, configured: &[String]) -> Scanner {
    let (catalog, files) = (engine.catalog(), engine.secret_files.borrow());
    let settings = || catalog.servers.values().map(|server| &server.settings);
    let plain: Vec<_> = settings().flat_map(|settings| known_values(settings, &files)).collect();
    let injected: Vec<_> = settings().flat_map(|settings| injected_values(settings, &files)).collect();
    Scanner::knowing(configured.iter().filter(|value| !plain.contains(value)).chain(&injected).map(String::as_str))
}
