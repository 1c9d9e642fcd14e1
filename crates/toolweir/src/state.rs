//! Opens the state. No other module of this crate knows which database holds it.

use anyhow::Result;
use toolweir_admin::Admin;
use toolweir_sqlite::State;
use toolweir_store::Places;

/// For a command that does one thing at a time.
pub fn open_admin(places: &Places) -> Result<Admin> {
    Ok(Admin { places: places.clone(), store: State::open(&places.state)? })
}
