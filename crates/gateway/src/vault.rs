//! The secrets behind placeholders. They live in this process's memory and nowhere else.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use toolweir_inspect::secrets::{Scanner, TAG_DIGITS, as_blob, placeholder};
use toolweir_policy::Refusal;

use crate::Gateway;

/// For each server. Past it, a secret is still withheld, but cannot be swapped back.
const BYTES: usize = 1 << 20;

/// Longer secrets have a shape by which they are found again.
const LONGEST_SEARCHED: usize = 512;

#[derive(Default)]
pub struct Vault(RefCell<HashMap<String, Drawer>>);

#[derive(Default)]
struct Drawer {
    /// By their placeholders, as those were given out. One that the model has encoded or decoded stands for nothing.
    secrets: HashMap<String, String>,
    bytes: usize,
    /// With the configured secrets that it was built on.
    scanner: Option<(Rc<Scanner>, Rc<Vec<String>>)>,
}

impl Vault {
    /// It knows the configured secrets, and those that this server has shown. Otherwise a model could have one
    /// written back where nothing marks it as a secret, and read it from there.
    pub fn scanner(&self, gateway: &Gateway, server: &str) -> Rc<Scanner> {
        let (configured, mut drawers) = (gateway.configured_secrets(), self.0.borrow_mut());
        let drawer = match drawers.get_mut(server) {
            Some(drawer) => drawer,
            None => drawers.entry(server.into()).or_default(),
        };
        let current = drawer.scanner.take().filter(|(_, known)| Rc::ptr_eq(known, &configured));
        let shown = || drawer.secrets.values().filter(|secret| secret.len() <= LONGEST_SEARCHED).take(256);
        let scanner = current.map_or_else(
            || Scanner::knowing(configured.iter().chain(shown()).map(String::as_str)).into(),
            |(scanner, _)| scanner,
        );
        drawer.scanner = Some((scanner.clone(), configured));
        scanner
    }

    /// The same secret always gets the same tag, in every gateway of this user's.
    pub fn put(&self, gateway: &Gateway, server: &str, secret: &str, is_blob: bool) -> Result<String, Refusal> {
        let tag = gateway.with_state(|state| state.keyed(&[b"secret", secret.as_bytes()]))?.short(TAG_DIGITS);
        let stand_in = if is_blob { as_blob(&placeholder(&tag)) } else { placeholder(&tag) };
        let mut drawers = self.0.borrow_mut();
        let drawer = drawers.entry(server.into()).or_default();
        if drawer.bytes + secret.len() <= BYTES && drawer.secrets.insert(stand_in.clone(), secret.into()).is_none() {
            (drawer.bytes, drawer.scanner) = (drawer.bytes + secret.len(), None);
        }
        Ok(stand_in)
    }

    pub fn behind(&self, server: &str, placeholder: &str) -> Option<String> {
        self.0.borrow().get(server)?.secrets.get(placeholder).cloned()
    }
}
