//! Checks a parsed statement: no change at any depth, and no call of an unknown function.
//!
//! Calls are looked for in the tokens, so that none hides in a part of the tree that the parser took for something
//! else. The tree says which names before a `(` are only aliases.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use sqlparser::ast::{Expr, ObjectName, Query, Select, Statement, TableAlias, TableFactor, Visit, Visitor};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Word};

use super::{names, skeleton};

/// PostgreSQL cuts a longer name short, so it could be another.
const LONGEST_NAME: usize = 63;

pub fn is_read(tokens: &[TokenWithSpan], statement: &Statement) -> bool {
    let mut survey = Survey::default();
    statement.visit(&mut survey).is_continue() && (0..tokens.len()).all(|at| survey.allows(tokens, at))
}

#[derive(Default)]
struct Survey {
    /// Where the aliases of tables and of `WITH` queries stand. A list of columns may follow each.
    aliases: HashSet<Location>,
    /// By the name that a function in `FROM` goes by: the columns that every function of that name is given.
    function_columns: HashMap<String, HashSet<String>>,
}

impl Visitor for Survey {
    type Break = ();

    fn pre_visit_statement(&mut self, statement: &Statement) -> ControlFlow<()> {
        require(matches!(statement, Statement::Query(_) | Statement::Explain { .. } | Statement::ShowVariable { .. }))
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        let tables = query.with.iter().flat_map(|with| &with.cte_tables);
        self.aliases.extend(tables.map(|table| table.alias.name.span.start));
        require(query.locks.is_empty())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        require(select.into.is_none())
    }

    fn pre_visit_expr(&mut self, expression: &Expr) -> ControlFlow<()> {
        require(!matches!(expression, Expr::Function(call) if names::is_unreserved_keyword(&last_part(&call.name))))
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<()> {
        let (function, alias) = match table {
            TableFactor::Table { name, args, alias, .. } => {
                (Some(last_part(name)).filter(|_| args.is_some() || is_bare_function(name)), alias)
            }
            TableFactor::Function { name, alias, .. } => (Some(last_part(name)), alias),
            TableFactor::UNNEST { alias, .. } => (Some("unnest".into()), alias),
            TableFactor::Derived { alias, .. } | TableFactor::NestedJoin { alias, .. } => (None, alias),
            _ => return ControlFlow::Break(()),
        };
        self.aliases.extend(alias.iter().map(|alias| alias.name.span.start));
        let Some(function) = function else { return ControlFlow::Continue(()) };
        // Without an alias, these can go by a name that the text does not show.
        let is_renamed =
            ["trim", "current_catalog", "current_role"].contains(&&*function) || names::is_syntax(&function);
        require((alias.is_some() || !is_renamed) && !names::is_unreserved_keyword(&function))?;
        self.note_function(function, alias.as_ref());
        ControlFlow::Continue(())
    }
}

impl Survey {
    fn note_function(&mut self, function: String, alias: Option<&TableAlias>) {
        // The one column of these is named after their alias, unless that lists another.
        let own = alias.filter(|alias| alias.columns.is_empty() && ["generate_series", "unnest"].contains(&&*function));
        let name = alias.map_or(function, |alias| alias.name.value.to_ascii_lowercase());
        let columns = alias.iter().flat_map(|alias| &alias.columns).map(|column| &column.name);
        let columns = columns.chain(own.map(|alias| &alias.name));
        let columns: HashSet<_> = columns.map(|column| folded(&column.value, column.quote_style)).collect();
        let known = self.function_columns.entry(name).or_insert_with(|| columns.clone());
        known.retain(|column| columns.contains(column));
    }

    fn allows(&self, tokens: &[TokenWithSpan], at: usize) -> bool {
        let before = |count| at.checked_sub(count).map(|at| &tokens[at].token);
        let is_called = tokens.get(at + 1).is_some_and(|next| next.token == Token::LParen);
        let owner = before(2).filter(|_| before(1) == Some(&Token::Period));
        match &tokens[at].token {
            Token::Word(word) if word.quote_style == Some('[') && !skeleton::is_plain_name(&word.value) => false,
            Token::Word(word) if word.value.len() > LONGEST_NAME => false,
            Token::Word(word) if is_called => self.aliases.contains(&tokens[at].span.start) || may_call(word, owner),
            Token::Word(word) => match owner {
                Some(owner) => self.is_column(word, owner),
                // The parser can take one of these for an alias.
                None => ![Keyword::INTO, Keyword::INSERT, Keyword::UPDATE, Keyword::DELETE].contains(&word.keyword),
            },
            // SQLite takes `'name'(…)` and `[name](…)` for calls.
            Token::SingleQuotedString(_) | Token::RBracket => !is_called,
            Token::DollarQuotedString(_) => false,
            // Older PostgreSQL reads `$1INTO` as two words.
            Token::Placeholder(name) => !name.starts_with('$') || name[1..].bytes().all(|byte| byte.is_ascii_digit()),
            _ => true,
        }
    }

    /// To PostgreSQL, `(value).name` is the call `name(value)` unless there is such a column. So is `rows.name`, where
    /// `rows` come from a function. No built-in function that changes anything takes a table's row.
    fn is_column(&self, word: &Word, owner: &Token) -> bool {
        let name = folded(&word.value, word.quote_style);
        let is_given = match owner {
            Token::Word(owner) => {
                self.function_columns.get(&owner.value.to_ascii_lowercase()).is_none_or(|known| known.contains(&name))
            }
            _ => false,
        };
        is_given || names::is_function_column(&name)
    }
}

/// `owner` is the schema that the name is qualified with. Any other than PostgreSQL's own holds the user's functions.
fn may_call(word: &Word, owner: Option<&Token>) -> bool {
    let name = folded(&word.value, word.quote_style);
    match owner {
        Some(Token::Word(schema)) => {
            folded(&schema.value, schema.quote_style) == "pg_catalog" && names::is_harmless(&name)
        }
        Some(_) => false,
        None => names::is_harmless(&name) || (word.quote_style.is_none() && names::is_syntax(&name)),
    }
}

/// `user` is a function, but `"user"` and `public.user` are tables.
fn is_bare_function(name: &ObjectName) -> bool {
    matches!(&name.0[..], [part] if part.as_ident().is_some_and(|part| part.quote_style.is_none()))
        && names::is_bare_function(&last_part(name))
}

/// A name as PostgreSQL looks it up.
fn folded(name: &str, quote: Option<char>) -> String {
    if quote.is_some() { name.into() } else { name.to_ascii_lowercase() }
}

fn last_part(name: &ObjectName) -> String {
    name.0.last().and_then(|part| part.as_ident()).map(|part| part.value.to_ascii_lowercase()).unwrap_or_default()
}

fn require(holds: bool) -> ControlFlow<()> {
    if holds { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
}
