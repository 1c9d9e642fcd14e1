//! Holds a call's arguments to the approved definition of its tool or prompt.

use std::collections::HashSet;

use toolweir_inspect::hidden::visible;
use toolweir_wire::mirror::Mirror;
use toolweir_wire::{Doc, Json, Kind, Object, case_folded};

use crate::pins::lock::Pin;
use crate::schema::Undeclared;
use crate::servers::catalog::Tool;
use crate::{Call, Method, Refusal, RefusalCode};

/// Arguments that clients add to every tool's schema: Gemini CLI's scheduling flag, and Cursor's filler for
/// a tool without parameters. They are dropped, so they cannot carry anything.
const CLIENT_ARGUMENTS: [&str; 2] = ["wait_for_previous", "random_string"];

/// The arguments without those that the client added, or `None` if it added none.
pub fn without_client_arguments(tool: &Tool, arguments: Json<'_>) -> Option<Doc> {
    let schema = tool.input.as_ref().ok()?;
    let added = CLIENT_ARGUMENTS.into_iter().filter(|name| arguments.get(name).is_present() && !schema.declares(name));
    // The protocol reads a null as no value in an argument that is mirrored in a header, whose schema cannot allow one.
    let unset =
        tool.mirrors.iter().filter_map(Mirror::argument).filter(|name| arguments.get(name).kind() == Kind::Null);
    let added: Vec<_> = added.chain(unset).collect();
    if added.is_empty() { None } else { Doc::parse(Object::without(arguments, &added).finish()).ok() }
}

/// Only tools and prompts declare their arguments.
pub fn check_arguments(
    call: Call<'_>,
    tool: Option<&Tool>,
    pin: Option<&Pin>,
    arguments: Json<'_>,
) -> Result<(), Refusal> {
    match (tool, pin) {
        (Some(tool), _) => check_tool_arguments(tool, arguments),
        (None, Some(pin)) if call.method == Method::Prompt => check_prompt_arguments(pin, arguments),
        _ => Ok(()),
    }
}

fn check_tool_arguments(tool: &Tool, arguments: Json<'_>) -> Result<(), Refusal> {
    let unusable = |why| {
        Refusal::new(
            RefusalCode::UnusableSchema,
            format!(
                "Toolweir cannot check calls to this tool, since {why}. No call to it can run until the server's authors correct that"
            ),
        )
    };
    let schema = tool.input.as_ref().map_err(unusable)?;
    // Under an open schema, a rule could read `path` while a case-blind server reads `PATH`.
    // The schema's own check compares undeclared names with declared ones.
    let mut seen = HashSet::<String>::new();
    for name in arguments.members().filter_map(|(name, _)| name.as_str()).filter(|name| !schema.declares(name)) {
        if !seen.insert(case_folded(&name).collect()) {
            return Err(invalid(format!(
                "`{}` differs from another field only by case, so the server could mix the two up",
                visible(&name)
            )));
        }
    }
    let undeclared = if tool.allows_undeclared { Undeclared::Allow } else { Undeclared::Refuse };
    schema.check_arguments(arguments, undeclared).map_err(invalid)
}

fn check_prompt_arguments(pin: &Pin, arguments: Json<'_>) -> Result<(), Refusal> {
    let declared: Vec<_> =
        pin.definition.json().get("arguments").items().filter_map(|argument| argument.get("name").as_str()).collect();
    if arguments.members().all(|(name, value)| declared.iter().any(|known| name.is(known)) && value.escaped().is_some())
    {
        return Ok(());
    }
    if declared.is_empty() {
        return Err(invalid("this prompt takes no arguments"));
    }
    Err(invalid(format!("this prompt takes only strings, under these names: {}", declared.join(", "))))
}

fn invalid(problem: impl std::fmt::Display) -> Refusal {
    Refusal::new(RefusalCode::InvalidArguments, format!("the arguments are not valid: {problem}"))
}
