//! Parses one statement with `sqlparser`, within a fixed amount of work.

use std::any::TypeId;
use std::cell::Cell;

use sqlparser::ast::{DataType, Expr, Statement};
use sqlparser::dialect::{Dialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

const MOST_TOKENS: usize = 10_000;
const DEEPEST: usize = 50;

/// The parser tries a second reading when the first fails, so nested input can double its work at each level.
/// Ordinary SQL takes one or two steps for each token.
const STEPS_PER_TOKEN: usize = 8;

/// `database.schema.table.column`. The parser's work on a name grows with the square of its parts.
const MOST_NAME_PARTS: usize = 4;

/// At each `GLOB`, `MATCH` or `REGEXP`, the parser copies all of the expression before it.
const MOST_COPIES: usize = 32;

/// The tokens other than white space, and the statement that all of them make.
pub fn statement(dialect: impl Dialect, sql: &str) -> Option<(Vec<TokenWithSpan>, Statement)> {
    let mut tokens = Tokenizer::new(&dialect, sql).tokenize_with_location().ok()?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let is_long_name = |run: &[TokenWithSpan]| run.iter().step_by(2).all(|token| token.token == Token::Period);
    let copies = tokens.iter().filter(|token| {
        matches!(&token.token, Token::Word(word) if [Keyword::GLOB, Keyword::MATCH, Keyword::REGEXP].contains(&word.keyword))
    });
    if tokens.len() > MOST_TOKENS
        || copies.count() > MOST_COPIES
        || tokens.windows(2 * MOST_NAME_PARTS).any(is_long_name)
    {
        return None;
    }
    let metered = Metered { dialect, steps_left: Cell::new(STEPS_PER_TOKEN * tokens.len()) };
    let mut parser = Parser::new(&metered).with_recursion_limit(DEEPEST).with_tokens_with_locations(tokens.clone());
    let statement = parser.parse_statement().ok()?;
    (parser.peek_token_ref().token == Token::EOF && metered.steps_left.get() > 0).then_some((tokens, statement))
}

/// A dialect that stops the parser after some steps. The parser asks it first about each expression and each type.
#[derive(Debug)]
struct Metered<D> {
    dialect: D,
    steps_left: Cell<usize>,
}

impl<D> Metered<D> {
    /// The error is the one after which the parser tries no other reading.
    fn step<T>(&self) -> Option<Result<T, ParserError>> {
        self.steps_left.update(|left| left.saturating_sub(1));
        (self.steps_left.get() == 0).then_some(Err(ParserError::RecursionLimitExceeded))
    }
}

macro_rules! delegate {
    ($(fn $name:ident($($argument:ident: $kind:ty),*) -> $result:ty;)*) => {
        $(fn $name(&self, $($argument: $kind),*) -> $result { self.dialect.$name($($argument),*) })*
    };
    ($($flag:ident)*) => { delegate! { $(fn $flag() -> bool;)* } };
}

/// Only what queries need is passed on. Syntax that is left out fails to parse, and so is no read.
impl<D: Dialect> Dialect for Metered<D> {
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        self.step().or_else(|| self.dialect.parse_prefix(parser))
    }

    fn parse_data_type(&self, parser: &mut Parser) -> Option<Result<DataType, ParserError>> {
        self.step().or_else(|| self.dialect.parse_data_type(parser))
    }

    delegate! {
        fn dialect() -> TypeId;
        fn is_delimited_identifier_start(letter: char) -> bool;
        fn is_identifier_start(letter: char) -> bool;
        fn is_identifier_part(letter: char) -> bool;
        fn is_reserved_for_identifier(keyword: Keyword) -> bool;
        fn is_interval_qualifier(keyword: Keyword) -> bool;
        fn is_custom_type_typed_string(keyword: Keyword, is_qualified: bool) -> bool;
        fn is_column_alias(keyword: &Keyword, parser: &mut Parser) -> bool;
        fn is_table_alias(keyword: &Keyword, parser: &mut Parser) -> bool;
        fn is_table_factor(keyword: &Keyword, parser: &mut Parser) -> bool;
        fn parse_infix(parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>>;
        fn get_next_precedence(parser: &Parser) -> Option<Result<u8, ParserError>>;
        fn prec_value(precedence: Precedence) -> u8;
        fn between_low_bound_precedence() -> u8;
    }

    delegate! {
        allow_extract_custom allow_extract_single_quotes supports_array_typedef_with_brackets
        supports_bitwise_shift_operators supports_comma_separated_trim supports_cte_materialization
        supports_empty_projections supports_explain_with_utility_options supports_filter_during_aggregation
        supports_geometric_types supports_group_by_expr supports_in_empty_list supports_indexed_by
        supports_interval_options supports_is_operator supports_limit_comma supports_named_fn_args_with_expr_name
        supports_named_fn_args_with_assignment_operator supports_notnull_operator supports_parens_around_table_factor
        supports_table_inheritance_markers supports_tilde_like_match_operator
    }
}
