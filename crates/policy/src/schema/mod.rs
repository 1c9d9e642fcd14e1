//! Checks values against a pinned JSON Schema, in bounded time and without fetching anything.

mod edit;
mod listed;
mod portable;
mod relax;
mod repair;
mod results;
mod walk;

use std::cell::OnceCell;

use jsonschema::{Draft, PatternOptions, ValidationError, Validator};
use serde_json::Value;
use toolweir_inspect::hidden::visible;
use toolweir_wire::{Doc, Json};

pub use listed::well_formed;
use repair::Repair;
pub use results::Fitted;
use walk::{References, Walk};

const MAX_BACKTRACKS: usize = 100_000;
const MAX_PATTERN_BYTES: usize = 4 << 20;
const MAX_SCHEMA_BYTES: usize = 1 << 20;
const PROBLEMS_SHOWN: usize = 4;

pub struct Schema {
    document: Value,
    references: References,
    draft: Option<Draft>,
    validator: Validator,
    /// For the schema in which properties with a default are optional. It is built once some arguments fail.
    relaxed: OnceCell<Option<Validator>>,
}

/// Why no value can be checked against a schema.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Unusable {
    #[error("its schema cannot be read as a JSON object")]
    Unreadable,
    #[error("its schema does not describe an object, as that of a tool's arguments must")]
    NotForObjects,
    #[error("its schema is larger than {} MiB", MAX_SCHEMA_BYTES >> 20)]
    TooLarge,
    #[error("its schema is written in a version of JSON Schema that Toolweir does not know")]
    Dialect,
    #[error("its schema refers to itself without end")]
    Endless,
    #[error("its schema is not valid: {0}")]
    Invalid(String),
}

/// Why a value does not pass a schema. The words name fields and what was expected of them, and quote no value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Mismatch {
    #[error("a number is out of range")]
    NumberOutOfRange,
    #[error("checking them against the schema would take too long; send less at once")]
    TooCostly,
    #[error("`{field}` is not a declared field (declared: {declared})")]
    UndeclaredField { field: String, declared: String },
    /// The first few keywords that the value breaks, each in words.
    #[error("{}", .0.join("; "))]
    BrokenKeywords(Vec<String>),
}

/// What to do about a property that no part of the schema mentions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Undeclared {
    Refuse,
    Allow,
}

impl Schema {
    /// Compiles a tool's input schema.
    pub fn for_arguments(json: Json<'_>) -> Result<Self, Unusable> {
        let repaired = repaired(json)?;
        let json = repaired.as_ref().map_or(json, Doc::root);
        Self::build(listed::for_objects(json)?.as_deref().unwrap_or(json.raw()), dialect(json)?)
    }

    /// Compiles a schema for values of any type.
    pub fn compile(json: Json<'_>) -> Result<Self, Unusable> {
        let repaired = repaired(json)?;
        Self::build(repaired.as_ref().map_or(json, Doc::root).raw(), dialect(json)?)
    }

    fn build(text: &str, draft: Option<Draft>) -> Result<Self, Unusable> {
        let mut document: Value =
            serde_json::from_str(text).ok().filter(Value::is_object).ok_or(Unusable::Unreadable)?;
        if text.contains("\"nullable\"") {
            relax::admit_nulls(&mut document);
        }
        // Generators spell a dialect's address in several ways; the validator knows one.
        if let Some(keywords) = document.as_object_mut() {
            keywords.remove("$schema");
        }
        let references = References::of(&document);
        Walk::new(&document, &references, 0, Undeclared::Allow).check(&Value::Null).map_err(|_| Unusable::Endless)?;
        let validator = validator(&document, draft).map_err(|error| Unusable::Invalid(clipped(&error.to_string())))?;
        Ok(Self { document, references, draft, validator, relaxed: OnceCell::new() })
    }

    pub fn check(&self, json: Json<'_>, undeclared: Undeclared) -> Result<(), Mismatch> {
        self.check_or(json, undeclared, || None)
    }

    /// Like `check`, but a required property that has a default may be absent.
    pub fn check_arguments(&self, json: Json<'_>, undeclared: Undeclared) -> Result<(), Mismatch> {
        let build = || validator(&relax::made_optional(&self.document)?, self.draft).ok();
        self.check_or(json, undeclared, || self.relaxed.get_or_init(build).as_ref())
    }

    /// `fallback` has the last word on a value that fails.
    fn check_or<'a>(
        &'a self,
        json: Json<'_>,
        undeclared: Undeclared,
        fallback: impl FnOnce() -> Option<&'a Validator>,
    ) -> Result<(), Mismatch> {
        let value: Value = serde_json::from_str(json.raw()).map_err(|_| Mismatch::NumberOutOfRange)?;
        // The walk visits all that the validator could, so its budget bounds the validator's time too.
        Walk::new(&self.document, &self.references, json.raw().len(), undeclared).check(&value)?;
        if self.validator.is_valid(&value) {
            return Ok(());
        }
        let fallback = fallback();
        if fallback.is_some_and(|fallback| fallback.is_valid(&value)) {
            return Ok(());
        }
        let errors = fallback.unwrap_or(&self.validator).iter_errors(&value).take(PROBLEMS_SHOWN);
        Err(Mismatch::BrokenKeywords(errors.map(|error| describe(&error)).collect()))
    }

    /// The value is compared here, since older dialects ignore an `enum` beside a `$ref`.
    pub fn is_one_of_few(&self, property: &str, value: Json<'_>) -> bool {
        let choices = self.document["properties"][property]["enum"].as_array().filter(|choices| choices.len() <= 8);
        choices.is_some_and(|choices| serde_json::from_str(value.raw()).is_ok_and(|value| choices.contains(&value)))
    }

    pub fn declares(&self, property: &str) -> bool {
        self.document["properties"].get(property).is_some()
    }
}

/// `json` with its slips corrected, if it has any.
fn repaired(json: Json<'_>) -> Result<Option<Doc>, Unusable> {
    if json.raw().len() > MAX_SCHEMA_BYTES {
        return Err(Unusable::TooLarge);
    }
    Repair::of(json).text.map(|text| Doc::parse(text).map_err(|_| Unusable::Unreadable)).transpose()
}

fn validator(document: &Value, draft: Option<Draft>) -> Result<Validator, ValidationError<'static>> {
    let build = |draft| {
        let patterns = PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS).size_limit(MAX_PATTERN_BYTES);
        // Servers enforce formats as they see fit, and a stricter reading would refuse honest calls.
        let options = jsonschema::options().with_draft(draft).offline().should_validate_formats(false);
        options.with_pattern_options(patterns).build(document)
    };
    match draft {
        Some(draft) => build(draft),
        // Before 2025-11-25 no default was set, and older generators wrote draft 7 or 4 without saying so.
        None => build(Draft::Draft202012)
            .or_else(|error| build(Draft::Draft7).or_else(|_| build(Draft::Draft4)).map_err(|_| error)),
    }
}

fn dialect(schema: Json<'_>) -> Result<Option<Draft>, Unusable> {
    let Some(address) = schema.get("$schema").as_str() else { return Ok(None) };
    let path = address.trim_start_matches("https://").trim_start_matches("http://").trim_end_matches('#');
    match path.strip_prefix("json-schema.org/").ok_or(Unusable::Dialect)? {
        "schema" => Ok(None),
        "draft-04/schema" => Ok(Some(Draft::Draft4)),
        "draft-06/schema" => Ok(Some(Draft::Draft6)),
        "draft-07/schema" => Ok(Some(Draft::Draft7)),
        "draft/2019-09/schema" => Ok(Some(Draft::Draft201909)),
        "draft/2020-12/schema" => Ok(Some(Draft::Draft202012)),
        _ => Err(Unusable::Dialect),
    }
}

fn describe(error: &ValidationError<'_>) -> String {
    use jsonschema::error::ValidationErrorKind::{AnyOf, OneOfNotValid};
    let field = field_name(error.instance_path().as_str());
    let subject = if field.is_empty() { "the object".into() } else { format!("`{}`", clipped(&field)) };
    match error.kind() {
        AnyOf { context } | OneOfNotValid { context } => {
            let reasons = context.iter().filter_map(|errors| errors.first()).take(PROBLEMS_SHOWN);
            let reasons: Vec<_> = reasons.map(|error| clipped(&describe(error))).collect();
            format!("{subject} fits none of its allowed forms ({})", reasons.join("; or "))
        }
        _ => {
            let text = clipped(&error.masked_with(subject.clone()).to_string());
            if field.is_empty() || text.contains(&subject) { text } else { format!("in {subject}, {text}") }
        }
    }
}

/// Writes a JSON pointer with dots, as in `filter.state`.
fn field_name(pointer: &str) -> String {
    pointer.trim_start_matches('/').replace('/', ".")
}

fn clipped(text: &str) -> String {
    visible(&text[..text.floor_char_boundary(300)]).into()
}
