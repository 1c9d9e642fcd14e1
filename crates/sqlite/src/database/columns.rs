//! How records are spelled in the database's columns.

use jiff::Timestamp;
use rusqlite::Row;
use rusqlite::types::{FromSqlError, Type};
use toolweir_store::Principal;

/// Times are whole seconds since 1970.
pub fn now() -> i64 {
    Timestamp::now().as_second()
}

pub fn read_time(row: &Row<'_>, column: usize) -> rusqlite::Result<Timestamp> {
    Ok(Timestamp::from_second(row.get(column)?).unwrap_or_default())
}

pub fn spell_principal(principal: &Principal) -> String {
    match principal {
        Principal::Local => "local".into(),
        Principal::Token { name, id } => format!("token:{id}:{name}"),
    }
}

pub fn read_principal(row: &Row<'_>, column: usize) -> rusqlite::Result<Principal> {
    parse_column(row, column, |text| match text.splitn(3, ':').collect::<Vec<_>>()[..] {
        ["local"] => Some(Principal::Local),
        ["token", id, name] => Some(Principal::Token { name: name.into(), id: id.into() }),
        _ => None,
    })
}

/// Text that `parse` does not know means that the database is damaged.
pub fn parse_column<T>(row: &Row<'_>, column: usize, parse: impl FnOnce(&str) -> Option<T>) -> rusqlite::Result<T> {
    let damaged = || rusqlite::Error::FromSqlConversionFailure(column, Type::Text, FromSqlError::InvalidType.into());
    parse(row.get_ref(column)?.as_str()?).ok_or_else(damaged)
}
