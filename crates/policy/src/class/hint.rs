//! What a definition suggests about its tool. The server wrote it, so this only fills in a proposal for the user.

use toolweir_wire::Json;

use super::arguments::{WritesWith, WritingArgument};
use super::verbs::{Name, admits_side_effect, described_effect};
use crate::config::tool_traits::Effect;

/// With an address, these only visit it.
const VISITS: &str = "scrape crawl extract map navigate visit goto";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hint {
    /// It claims to be read-only, but its name says that it changes something.
    Contradictory,
    ReadByAnnotation,
    /// Its name or its description says so.
    ReadByName,
    /// It can write, and an argument tells each call that only reads: its SQL, or its choice of an operation.
    ReadByArguments,
    Write,
}

impl Hint {
    pub fn of(tool: &str, definition: Json<'_>) -> Self {
        let (name, arguments) = (Name::of(tool), WritingArgument::all_in(tool, definition));
        let annotations = definition.get("annotations");
        let (claim, is_destructive) = (annotations.get("readOnlyHint"), annotations.get("destructiveHint").is_true());
        if claim.is_true() && name.contradicts_reading() {
            return Self::Contradictory;
        } else if arguments.iter().any(|argument| argument.is_required && argument.writes_with == WritesWith::Anything)
        {
            return Self::Write;
        }
        let description = definition.get("description").as_str().unwrap_or_default();
        if claim.is_true() {
            // Servers mark as read-only whatever changes nothing at their service, also if it saves a file or is billed.
            let is_called_write =
                name.effect().and(described_effect(&description)) == Some(Effect::Write) && !name.starts_read();
            let has_side_effect =
                name.effect() != Some(Effect::Read) && (is_called_write || admits_side_effect(&description));
            return if has_side_effect { Self::Write } else { Self::ReadByAnnotation };
        }

        let described = described_effect(&description);
        let can_be_judged = |argument: &WritingArgument| {
            argument.can_prove_read
                && (argument.writes_with == WritesWith::Operation
                    || (name.has_any("sql query statement execute") && described != Some(Effect::Write)))
        };
        let runs_anything = name.only_runs() || name.effect() != Some(Effect::Write);
        if runs_anything && arguments.iter().any(can_be_judged) {
            return Self::ReadByArguments;
        }
        let reads = match name.effect() {
            _ if described == Some(Effect::Write) || name.runs_query() => false,
            Some(Effect::Read) if name.is_ambiguous() => described == Some(Effect::Read),
            Some(effect) => effect == Effect::Read,
            None => described == Some(Effect::Read) || only_visits(&name, definition),
        };
        // A server that marks a read as a write has a reason, unless an argument explains it or the marks are only defaults.
        let has_defaults = is_destructive
            && annotations.get("openWorldHint").is_true()
            && annotations.get("idempotentHint").is_present();
        let is_explained = match is_destructive {
            true => has_defaults && name.effect() == described,
            false => {
                !claim.is_present()
                    || (!arguments.is_empty() && name.effect() == Some(Effect::Read))
                    || only_visits(&name, definition)
            }
        };
        if reads && is_explained { Self::ReadByName } else { Self::Write }
    }

    /// Whether the name by itself says that a tool reads, so that nobody would be surprised by that.
    pub fn is_evident_read(tool: &str) -> bool {
        let name = Name::of(tool);
        name.effect() == Some(Effect::Read) && !name.is_ambiguous()
    }

    /// The effect that a person is asked to confirm.
    pub fn effect(self) -> Effect {
        match self {
            Self::ReadByAnnotation | Self::ReadByName | Self::ReadByArguments => Effect::Read,
            Self::Contradictory | Self::Write => Effect::Write,
        }
    }
}

/// Whether it loads a web page, or looks at one that is loaded.
fn only_visits(name: &Name, definition: Json<'_>) -> bool {
    let properties = || definition.get("inputSchema").get("properties").members().filter_map(|(key, _)| key.as_str());
    let takes = |names: &str| properties().any(|key| Name::of(&key).is(names));
    let opens_page = name.has_any("new open") && name.has_any("page tab url") && !takes("title content body text name");
    let is_of_page = Name::of(&definition.get("description").as_str().unwrap_or_default()).has_any("page");
    ((name.has_any(VISITS) || opens_page) && takes("url urls")) || (name.ends_in("snapshot") && is_of_page)
}

/// Tells the calls that write from the others, for a tool that counts as a read by the user's answer at review.
#[derive(Debug, Clone, Default)]
pub struct ArgumentCheck {
    arguments: Vec<WritingArgument>,
    /// A call writes unless an argument shows that it reads.
    needs_proof: bool,
}

impl ArgumentCheck {
    pub fn of(tool: &str, definition: Json<'_>) -> Self {
        let needs_proof = Hint::of(tool, definition) == Hint::ReadByArguments;
        Self { arguments: WritingArgument::all_in(tool, definition), needs_proof }
    }

    /// Whether any call could count as a write.
    pub fn can_fail(&self) -> bool {
        !self.arguments.is_empty()
    }

    /// The argument for which this call counts as a write, if it does.
    pub fn writing_argument(&self, arguments: Json<'_>) -> Option<&WritingArgument> {
        let effects: Vec<_> = self.arguments.iter().map(|argument| (argument, argument.effect_in(arguments))).collect();
        let lacks_proof = |(argument, effect): &&(&WritingArgument, _)| {
            (argument.needs_proof || (self.needs_proof && argument.can_prove_read)) && *effect != Some(Effect::Read)
        };
        let writes = effects.iter().find(|(_, effect)| *effect == Some(Effect::Write));
        writes.or_else(|| effects.iter().find(lacks_proof)).map(|(argument, _)| *argument)
    }
}
