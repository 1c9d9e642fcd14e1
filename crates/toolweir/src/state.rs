//! Connects to the state. No other module of this crate knows which database holds it.

use std::path::Path;
use std::rc::Rc;

use toolweir_admin::Admin;
use toolweir_sqlite::SqliteStore;
use toolweir_store::{Places, Store};

/// For a thread that serves several requests at once. Another thread waits for the database.
pub fn store_for_server(state: &Path) -> Rc<dyn Store> {
    Rc::new(SqliteStore::new(state))
}

/// For a thread that does one thing at a time, and so can wait for the database itself.
pub fn store_for_command(state: &Path) -> Rc<dyn Store> {
    Rc::new(SqliteStore::blocking(state))
}

/// The library's handle, for a thread that does one thing at a time.
pub fn open_admin(places: &Places) -> Admin {
    Admin { places: places.clone(), store: store_for_command(&places.state) }
}
