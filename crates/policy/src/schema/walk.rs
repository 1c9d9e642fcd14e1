//! Walks a value beside every subschema that could apply to it: to bound what validation will cost,
//! and to find properties that no subschema declares.

use std::collections::HashMap;

use serde_json::{Map, Value};
use toolweir_wire::same_but_for_case;

use super::{Mismatch, Undeclared, clipped};

/// Steps that any value may take, and more for each of its bytes.
const BASE_STEPS: usize = 200_000;
const STEPS_PER_BYTE: usize = 8;

/// A pattern with look-around may backtrack up to its limit on each string.
const BACKTRACKING_STEPS: usize = 500;

/// Subschemas applied inside one another to one value, and along a whole path. More is a cycle, or would overflow the stack.
const MAX_IN_PLACE: usize = 64;
const MAX_NESTING: usize = 600;

pub struct Walk<'a> {
    root: &'a Value,
    references: &'a References,
    steps: usize,
    undeclared: Undeclared,
    path: Vec<String>,
}

/// The subschemas that apply to one value.
#[derive(Default)]
struct Applied<'a> {
    schemas: Vec<&'a Map<String, Value>>,
    /// Some alternative takes objects without saying what is in them.
    has_open_branch: bool,
    depth: usize,
}

impl<'a> Walk<'a> {
    pub fn new(root: &'a Value, references: &'a References, bytes: usize, undeclared: Undeclared) -> Self {
        Self { root, references, steps: BASE_STEPS + STEPS_PER_BYTE * bytes, undeclared, path: Vec::new() }
    }

    pub fn check(mut self, value: &Value) -> Result<(), Mismatch> {
        self.visit(vec![self.root], value, 0)
    }

    fn visit(&mut self, schemas: Vec<&'a Value>, value: &Value, nesting: usize) -> Result<(), Mismatch> {
        let mut applied = Applied::default();
        for schema in schemas {
            self.apply(schema, value, 0, &mut applied)?;
        }
        let nesting = nesting + applied.depth + 1;
        if nesting > MAX_NESTING {
            return Err(Mismatch::TooCostly);
        }
        match value {
            _ if applied.schemas.is_empty() => Ok(()),
            Value::Object(members) => self.visit_members(&applied, members, nesting),
            Value::Array(items) => items.iter().enumerate().try_for_each(|(index, item)| {
                let inner = applied.schemas.iter().flat_map(|schema| {
                    let keywords = ["items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"];
                    keywords.into_iter().filter_map(|keyword| schema.get(keyword)).filter_map(
                        move |inner| match inner {
                            Value::Array(by_position) => by_position.get(index),
                            inner => Some(inner),
                        },
                    )
                });
                self.descend(&applied, || index.to_string(), inner.collect(), item, nesting)
            }),
            _ => Ok(()),
        }
    }

    fn visit_members(
        &mut self,
        applied: &Applied<'a>,
        members: &Map<String, Value>,
        nesting: usize,
    ) -> Result<(), Mismatch> {
        let keyword = |keyword: &'static str| applied.schemas.iter().filter_map(move |schema| schema.get(keyword));
        let declared = || keyword("properties").filter_map(Value::as_object).flat_map(Map::keys);
        let others = || keyword("additionalProperties").chain(keyword("unevaluatedProperties"));
        let patterned = || keyword("patternProperties").filter_map(Value::as_object).flat_map(Map::values);
        // An empty list at the top means "no arguments"; further down, generators write it for "any object".
        let lists_properties =
            declared().next().is_some() || (self.path.is_empty() && keyword("properties").next().is_some());
        let speaks_of_others = others().chain(patterned()).chain(keyword("propertyNames")).next().is_some();
        let is_closed =
            self.undeclared == Undeclared::Refuse && lists_properties && !speaks_of_others && !applied.has_open_branch;

        for (name, member) in members {
            let mut inner: Vec<_> = keyword("properties").filter_map(|properties| properties.get(name)).collect();
            if inner.is_empty() {
                self.spend(declared().count() / 8)?;
                let is_required =
                    || keyword("required").filter_map(Value::as_array).flatten().any(|required| required == name);
                // A case-blind server would take `PATH` for `path`, unseen by the schema and the rules.
                if (is_closed && !is_required()) || declared().any(|known| same_but_for_case(known, name)) {
                    let field = self.path.iter().chain([name]).cloned().collect::<Vec<_>>().join(".");
                    let known = declared().take(40).map(String::as_str).collect::<Vec<_>>().join(", ");
                    let known = if known.is_empty() { "none" } else { &known };
                    return Err(Mismatch::UndeclaredField { field: clipped(&field), declared: clipped(known) });
                }
            }
            let undeclaring = applied
                .schemas
                .iter()
                .filter(|schema| schema.get("properties").is_none_or(|properties| properties.get(name).is_none()));
            inner.extend(
                undeclaring
                    .flat_map(|schema| {
                        ["additionalProperties", "unevaluatedProperties"].map(|keyword| schema.get(keyword))
                    })
                    .flatten(),
            );
            inner.extend(patterned());
            self.spend(
                keyword("patternProperties")
                    .filter_map(Value::as_object)
                    .flat_map(Map::keys)
                    .map(|pattern| pattern_steps(pattern, name))
                    .sum(),
            )?;
            if keyword("propertyNames").next().is_some() {
                self.visit(keyword("propertyNames").collect(), &name.as_str().into(), nesting)?;
            }
            self.descend(applied, || name.clone(), inner, member, nesting)?;
        }
        Ok(())
    }

    fn descend(
        &mut self,
        applied: &Applied<'a>,
        step: impl FnOnce() -> String,
        inner: Vec<&'a Value>,
        value: &Value,
        nesting: usize,
    ) -> Result<(), Mismatch> {
        self.spend(applied.schemas.len())?;
        let is_container = value.is_object() || value.is_array();
        self.path.push(if is_container { step() } else { String::new() });
        self.visit(inner, value, nesting)?;
        self.path.pop();
        Ok(())
    }

    /// Adds `schema`, and all that it applies to the same value, once for each time the validator could.
    fn apply(
        &mut self,
        schema: &'a Value,
        value: &Value,
        depth: usize,
        applied: &mut Applied<'a>,
    ) -> Result<(), Mismatch> {
        self.spend(if depth > MAX_IN_PLACE { usize::MAX } else { 1 })?;
        let Some(keywords) = schema.as_object() else { return Ok(()) };
        applied.schemas.push(keywords);
        applied.depth = applied.depth.max(depth);
        for (keyword, inner) in keywords {
            match (keyword.as_str(), inner) {
                ("$ref" | "$dynamicRef" | "$recursiveRef", Value::String(reference)) => {
                    for target in self.references.targets(self.root, reference) {
                        self.apply(target, value, depth + 1, applied)?;
                    }
                }
                ("allOf" | "anyOf" | "oneOf", Value::Array(branches)) => {
                    for branch in branches {
                        let before = applied.schemas.len();
                        self.apply(branch, value, depth + 1, applied)?;
                        let added = &applied.schemas[before..];
                        let takes_objects =
                            added.iter().any(|schema| schema.get("type").is_some_and(|kind| kind == "object"));
                        let is_silent = !added
                            .iter()
                            .any(|schema| schema.contains_key("properties") || schema.contains_key("required"));
                        let is_anything = added.iter().all(|schema| schema.is_empty()) && *branch != false;
                        applied.has_open_branch |= keyword != "allOf" && is_silent && (takes_objects || is_anything);
                    }
                }
                ("not" | "if" | "then" | "else", _) => self.apply(inner, value, depth + 1, applied)?,
                ("dependentSchemas" | "dependencies", Value::Object(by_name)) => {
                    by_name.values().try_for_each(|inner| self.apply(inner, value, depth + 1, applied))?;
                }
                // To learn what was evaluated, the validator goes through the subschemas above once more.
                ("unevaluatedProperties" | "unevaluatedItems", _) => self.spend(1 << depth.min(40))?,
                ("pattern", Value::String(pattern)) => {
                    self.spend(value.as_str().map_or(0, |text| pattern_steps(pattern, text)))?
                }
                ("minLength" | "maxLength", _) => self.spend(value.as_str().map_or(0, |text| text.len() / 256))?,
                ("enum" | "required", Value::Array(options)) => self.spend(options.len() / 16)?,
                ("uniqueItems", _) => self.spend(value.as_array().map_or(0, Vec::len))?,
                _ => {}
            }
        }
        Ok(())
    }

    fn spend(&mut self, steps: usize) -> Result<(), Mismatch> {
        self.steps = self.steps.checked_sub(steps).ok_or(Mismatch::TooCostly)?;
        Ok(())
    }
}

fn pattern_steps(pattern: &str, text: &str) -> usize {
    let looks_around = ["(?=", "(?!", "(?<", "(?>", "\\k"].iter().any(|syntax| pattern.contains(syntax));
    let refers_back = pattern.as_bytes().windows(2).any(|pair| pair[0] == b'\\' && pair[1].is_ascii_digit());
    1 + text.len() / 16 + if looks_around || refers_back { BACKTRACKING_STEPS } else { 0 }
}

/// Where references may lead, as JSON pointers. A reference that could mean several places counts as all of them.
#[derive(Default)]
pub struct References {
    /// The root, and each subschema with an id: the bases of pointers.
    resources: Vec<String>,
    /// By the last part of an id, or by anchor.
    named: HashMap<String, Vec<String>>,
}

impl References {
    pub fn of(document: &Value) -> Self {
        let mut references = Self { resources: vec![String::new()], named: HashMap::new() };
        references.index(document, &mut String::new());
        references
    }

    fn index(&mut self, value: &Value, pointer: &mut String) {
        for keyword in ["$id", "id", "$anchor", "$dynamicAnchor"] {
            let Some(name) = value.get(keyword).and_then(Value::as_str) else { continue };
            self.named.entry(last_part(name).into()).or_default().push(pointer.clone());
            if keyword.ends_with("id") && !pointer.is_empty() {
                self.resources.push(pointer.clone());
            }
        }
        let members = value
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, inner)| (key.replace('~', "~0").replace('/', "~1"), inner));
        let items = value.as_array().into_iter().flatten().enumerate().map(|(index, inner)| (index.to_string(), inner));
        for (step, inner) in members.chain(items).filter(|(_, inner)| inner.is_object() || inner.is_array()) {
            let length = pointer.len();
            pointer.extend(["/", &step]);
            self.index(inner, pointer);
            pointer.truncate(length);
        }
    }

    fn targets<'a>(&self, root: &'a Value, reference: &str) -> Vec<&'a Value> {
        let reference = percent_encoding::percent_decode_str(reference).decode_utf8_lossy();
        let (address, fragment) = reference.split_once('#').unwrap_or((&reference, ""));
        let (places, pointer) =
            match (self.named.get(last_part(if fragment.is_empty() { address } else { fragment })), fragment) {
                (_, pointer) if pointer.starts_with('/') => (&self.resources, pointer),
                (Some(named), _) => (named, ""),
                (None, _) => (&self.resources, ""),
            };
        places.iter().filter_map(|place| root.pointer(place)?.pointer(pointer)).collect()
    }
}

fn last_part(address: &str) -> &str {
    address.trim_end_matches('#').rsplit(['/', '#']).next().unwrap_or_default()
}
