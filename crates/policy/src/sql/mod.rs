//! Tells SQL that only reads from SQL that could change something, for PostgreSQL and SQLite.
//!
//! Whatever is not known to be a read is not one. [`skeleton`] takes out strings and comments, [`parse`] makes a
//! syntax tree of the rest, and [`shape`] checks the tree and every call in it.

mod names;
mod parse;
mod shape;
mod skeleton;

use sqlparser::dialect::{Dialect, PostgreSqlDialect, SQLiteDialect};

/// A chain such as `1 + 1 + …` makes a tree as deep as it is long, and walking or dropping a tree recurses.
/// This is enough for the longest chain that [`parse`] takes. Only the pages that are used cost memory.
const STACK_BYTES: usize = 128 << 20;

/// Whether `sql` is one statement that changes nothing and calls only functions that are known to be harmless.
pub fn is_read(sql: &str) -> bool {
    let Some(skeleton) = skeleton::of(sql).filter(|_| !names::has_unknown_pragma_table(sql)) else { return false };
    // The parser takes `TABLE name` only inside another statement.
    let table = skeleton.split_at_checked(6).filter(|(word, _)| word.eq_ignore_ascii_case("table "));
    let skeleton = table.map(|(_, name)| format!("SELECT * FROM {name}")).unwrap_or(skeleton);
    holds_on_large_stack(|| {
        names::is_reading_pragma(&skeleton)
            || is_read_in(PostgreSqlDialect {}, &skeleton)
            || is_read_in(SQLiteDialect {}, &skeleton)
    })
}

/// Runs `check` to its end on a stack of [`STACK_BYTES`]. A check that cannot run, or panics, does not hold.
#[expect(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "only a new thread can have a stack of a chosen size"
)]
fn holds_on_large_stack(check: impl FnOnce() -> bool + Send) -> bool {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, check);
        thread.is_ok_and(|thread| thread.join().unwrap_or(false))
    })
}

fn is_read_in(dialect: impl Dialect, skeleton: &str) -> bool {
    parse::statement(dialect, skeleton).is_some_and(|(tokens, statement)| shape::is_read(&tokens, &statement))
}
