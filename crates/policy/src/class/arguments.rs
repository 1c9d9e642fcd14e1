//! The arguments by which a tool that otherwise reads can be made to write, such as its SQL or an `operation`.
//!
//! They are recognised in the approved schema, and can only make a call's class stricter.

use toolweir_inspect::definition::name_words;
use toolweir_wire::{Json, Kind};

use super::verbs::Name;
use crate::config::tool_traits::Effect;
use crate::prose::is_among;
use crate::sql;

/// Names of arguments that choose what a tool does. With the second list, they may as well choose only how.
const OPERATIONS: &str = "operation op action verb command subcommand";
const MANNERS: &str = "method httpmethod mode";

const PLACES: &str = "file filename filepath path dir directory folder table dataset";
const OUTPUTS: &str = "output out save dest destination download";

/// Words with which a statement in GraphQL or Cypher changes something, or may.
const CHANGES: &str = "mutation create merge delete set remove drop insert call load";

/// What makes a call with one argument a write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WritesWith {
    /// SQL that is not plainly a read.
    Sql,
    /// GraphQL or Cypher with a word that changes something.
    Statement,
    /// A value that names a write.
    Operation,
    /// A stage of MongoDB's that stores its result.
    Pipeline,
    /// Any value: a file to write, a script to run, an address to call back, or a switch such as `clear`.
    Anything,
}

/// One such argument of a tool.
#[derive(Debug, Clone)]
pub struct WritingArgument {
    pub name: String,
    pub writes_with: WritesWith,
    pub is_required: bool,
    /// It can show by itself that a call only reads.
    pub can_prove_read: bool,
    /// One of its choices is a write, so one whose meaning is unknown may be a write too.
    pub needs_proof: bool,
    /// What the operation does that the schema names as its default.
    by_default: Option<Effect>,
}

impl WritingArgument {
    pub fn all_in(tool: &str, definition: Json<'_>) -> Vec<Self> {
        let schema = definition.get("inputSchema");
        let read = |(name, property): (Json<'_>, Json<'_>)| {
            let name = name.as_str()?;
            let writes_with = recognise(&Name::of(&name), property, &Name::of(tool), definition)?;
            let is_required = schema.get("required").items().any(|required| required.is(&name));
            let chooses_read = Name::of(&name).is(OPERATIONS) && choices(property).contains(&Some(Effect::Read));
            let can_prove_read =
                writes_with == WritesWith::Sql || (writes_with == WritesWith::Operation && chooses_read);
            let needs_proof = can_prove_read && choices(property).contains(&Some(Effect::Write));
            let default = property.get("default").as_str().filter(|_| writes_with == WritesWith::Operation);
            let by_default = default.and_then(|choice| Name::of(&choice).effect_as_choice());
            Some(Self { name: name.into(), writes_with, is_required, can_prove_read, needs_proof, by_default })
        };
        schema.get("properties").members().filter_map(read).collect()
    }

    /// What the call does, going by this argument. `None` if it does not tell.
    pub fn effect_in(&self, arguments: Json<'_>) -> Option<Effect> {
        let value = arguments.get(&self.name);
        if !value.is_present() {
            return self.by_default;
        } else if ["null", "false", "\"\"", "[]"].contains(&value.raw()) {
            return self.by_default.filter(|effect| *effect == Effect::Write);
        }
        let has_word =
            |is_such: &dyn Fn(&str) -> bool| value.strings().filter_map(|text| text.as_str()).any(|it| is_such(&it));
        let writes_if = |writes: bool| writes.then_some(Effect::Write);
        match self.writes_with {
            WritesWith::Sql => Some(if is_sql_read(value) { Effect::Read } else { Effect::Write }),
            WritesWith::Statement => writes_if(has_word(&|text| {
                text.split(|letter: char| !letter.is_alphanumeric()).any(|word| is_among(CHANGES, &word.to_lowercase()))
            })),
            WritesWith::Operation => Name::of(&value.as_str()?).effect_as_choice(),
            // In a pipeline that is given as text, an escape could spell a stage.
            WritesWith::Pipeline => {
                writes_if(has_word(&|text| ["$out", "$merge", "\\u"].iter().any(|it| text.contains(it))))
            }
            WritesWith::Anything => Some(Effect::Write),
        }
    }
}

fn recognise(name: &Name, property: Json<'_>, tool: &Name, definition: Json<'_>) -> Option<WritesWith> {
    let description = |json: Json<'_>| json.get("description").as_str().unwrap_or_default().into_owned();
    let (about, about_tool) = (description(property), description(definition));
    let is_flag = property.get("type").is("boolean");
    let is_text = !is_flag && !["integer", "number"].iter().any(|kind| property.get("type").is(kind));
    let choices = choices(property);
    let is_query = is_text && choices.is_empty() && name.ends_in("query queries statement statements");
    let names_sql = |text: &str| text.replace("NoSQL", "").contains("SQL");
    let takes_sql =
        names_sql(&about) || tool.has_any("sql") || (names_sql(&about_tool) && tool.has_any("query execute"));
    let is_selector = choices.contains(&Some(Effect::Read)) && choices.iter().any(|it| *it != Some(Effect::Read));
    Some(match () {
        () if (is_text && choices.is_empty() && name.ends_in("sql"))
            || (is_query && (takes_sql || name.has_any("sql"))) =>
        {
            WritesWith::Sql
        }
        () if is_query && ["GraphQL", "Cypher"].iter().any(|it| about.contains(it) || about_tool.contains(it)) => {
            WritesWith::Statement
        }
        () if is_selector && name.is(OPERATIONS) => WritesWith::Operation,
        () if is_selector && name.is(MANNERS) && choices.contains(&Some(Effect::Write)) => WritesWith::Operation,
        () if is_text && choices.is_empty() && name.is("operation op method httpmethod") => WritesWith::Operation,
        () if is_text && name.is("pipeline stages") => WritesWith::Pipeline,
        () if is_flag && name.is("clear delete purge consume markread markasread markseen") => WritesWith::Anything,
        () if is_text && choices.is_empty() && (is_output(name, &about) || is_active(name)) => WritesWith::Anything,
        () => return None,
    })
}

/// Whether it names a place that the tool writes to.
fn is_output(name: &Name, description: &str) -> bool {
    let words = name_words(description);
    let says_written = words.iter().any(|word| is_among("save saves write writes", word))
        || words.windows(2).any(|pair| pair[0] == "be" && is_among("saved written stored", &pair[1]));
    (name.has_any(PLACES) && (name.has_any(OUTPUTS) || says_written)) || name.is("saveto saveas")
}

/// Whether it is code or steps to run, or an address to call back.
fn is_active(name: &Name) -> bool {
    name.ends_in("script javascript") || name.is("actions webhook webhookurl callbackurl")
}

/// What each value of the property's `enum` says, also if that stands in a union.
fn choices(property: Json<'_>) -> Vec<Option<Effect>> {
    let branches = ["anyOf", "oneOf"].into_iter().flat_map(|union| property.get(union).items());
    let values = branches.chain([property]).flat_map(|schema| schema.get("enum").items().chain([schema.get("const")]));
    values.filter_map(|value| Some(Name::of(&value.as_str()?).effect_as_choice())).collect()
}

fn is_sql_read(value: Json<'_>) -> bool {
    match value.kind() {
        Kind::Array => value.items().all(is_sql_read),
        _ => value.as_str().is_some_and(|text| sql::is_read(&text)),
    }
}
