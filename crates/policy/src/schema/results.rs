//! Makes a result fit its tool's output schema. A strict client throws away a result that does not, text and all.

use std::collections::BTreeSet;

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Broken;
use serde_json::Value;
use toolweir_wire::{Doc, Json, Object};

use super::edit::{Edit, REMOVE, edit_items, edit_members};
use super::{Mismatch, PROBLEMS_SHOWN, Schema, Undeclared, clipped, field_name};
use crate::{Refusal, RefusalCode};

const STRUCTURED: &str = "structuredContent";

/// A result without what broke its schema, and what the model is told about that.
pub struct Fitted {
    pub result: Doc,
    pub notice: String,
}

impl Schema {
    /// Whether a tool's `result` keeps to this output schema.
    pub fn admits_result(&self, result: Json<'_>) -> bool {
        let structured = result.get(STRUCTURED);
        // Before 2026-07-28 a null is no value, but what some serialisers write for none.
        let is_unset =
            !structured.is_present() || (structured.raw() == "null" && !result.get("resultType").is_present());
        is_unset || result.get("isError").is_true() || self.check(structured, Undeclared::Allow).is_ok()
    }

    /// Takes out of `result` what does not fit, and keeps its text. Returns `None` if all fits.
    ///
    /// The notice quotes the result's keys, so `result` must have been inspected.
    pub fn fit_result(&self, result: Json<'_>) -> Result<Option<Fitted>, Refusal> {
        let structured = result.get(STRUCTURED);
        let Err(mismatch) = self.check(structured, Undeclared::Allow) else { return Ok(None) };
        let pruned = matches!(mismatch, Mismatch::BrokenKeywords(_)).then(|| self.pruned(structured)).flatten();
        let (fitted, notice) = match pruned {
            Some((pruned, fields)) => (
                Object::without(result, &[STRUCTURED]).raw(STRUCTURED, pruned.root().raw()),
                format!(
                    "Toolweir: the structured part of this result is without {fields}, which the tool's approved output \
                     schema does not allow. The text is unchanged."
                ),
            ),
            None if result.get("content").items().next().is_none() => return Err(withheld(&mismatch)),
            // A client takes a result without its structured part only as an error.
            None => (
                Object::without(result, &[STRUCTURED, "isError"]).raw("isError", "true"),
                format!(
                    "Toolweir: the call ran and the server reported success, so do not repeat it. The text is unchanged. \
                     The result is marked as an error only because its structured part was left out, since that does not \
                     fit the tool's approved output schema: {mismatch}."
                ),
            ),
        };
        Ok(Some(Fitted { result: Doc::parse(fitted.finish()).map_err(|_| withheld(&mismatch))?, notice }))
    }

    /// `structured` without its surplus fields, and their names in words. Returns `None` unless it then fits.
    fn pruned(&self, structured: Json<'_>) -> Option<(Doc, String)> {
        let value: Value = serde_json::from_str(structured.raw()).ok()?;
        let errors: Vec<_> = self.validator.iter_errors(&value).collect();
        let surplus: BTreeSet<_> = surplus_fields(&errors, &value)?.into_iter().collect();
        let pruned = Doc::parse(without(structured, "", &surplus)?).ok()?;
        self.check(pruned.root(), Undeclared::Allow).ok()?;
        let names = surplus.iter().take(PROBLEMS_SHOWN).map(|pointer| format!("`{}`", clipped(&field_name(pointer))));
        let more = (surplus.len() > PROBLEMS_SHOWN).then(|| format!(" and {} more", surplus.len() - PROBLEMS_SHOWN));
        Some((pruned, names.collect::<Vec<_>>().join(", ") + &more.unwrap_or_default()))
    }
}

/// The JSON pointers of the fields that `errors` are about: those that a closed object does not list, and nulls that
/// stand for no value. Returns `None` if anything else is wrong.
fn surplus_fields(errors: &[ValidationError<'_>], root: &Value) -> Option<Vec<String>> {
    let of_error = |error: &ValidationError<'_>| {
        let place = error.instance_path().as_str();
        match (error.kind(), root.pointer(place)?) {
            (Broken::AdditionalProperties { unexpected } | Broken::UnevaluatedProperties { unexpected }, _) => {
                Some(unexpected.iter().map(|name| pointer_to(place, name)).collect())
            }
            // This is how the validator reports a closed object that lists no field at all.
            (Broken::FalseSchema, Value::Object(members))
                if error.schema_path().as_str().ends_with("/additionalProperties") =>
            {
                Some(members.keys().map(|name| pointer_to(place, name)).collect())
            }
            (_, Value::Null) => Some(vec![place.to_owned()]),
            (Broken::AnyOf { context } | Broken::OneOfNotValid { context }, _) => {
                context.iter().filter_map(|branch| surplus_fields(branch, root)).min_by_key(Vec::len)
            }
            _ => None,
        }
    };
    Some(errors.iter().map(of_error).collect::<Option<Vec<_>>>()?.concat())
}

/// Removes members only, since the items of a list count by their positions.
fn without(json: Json<'_>, place: &str, surplus: &BTreeSet<String>) -> Edit {
    let inside = format!("{place}/");
    surplus.range(inside.clone()..).next().filter(|pointer| pointer.starts_with(&inside))?;
    let edited = edit_members(json, |name, value| match pointer_to(place, name) {
        pointer if surplus.contains(&pointer) => REMOVE,
        pointer => without(value, &pointer, surplus),
    });
    edited.or_else(|| edit_items(json, |position, item| without(item, &format!("{inside}{position}"), surplus)))
}

fn pointer_to(place: &str, name: &str) -> String {
    format!("{place}/{}", name.replace('~', "~0").replace('/', "~1"))
}

fn withheld(mismatch: &Mismatch) -> Refusal {
    Refusal::new(
        RefusalCode::BadResult,
        format!(
            "the call ran, but its result has no text and does not match the tool's approved output schema, so it was \
             withheld: {mismatch}"
        ),
    )
}
