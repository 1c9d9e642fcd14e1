//! What a review puts before the user, and the pins that their answers make.

use toolweir_inspect::definition::Neighbours;
use toolweir_inspect::detect::Model;
use toolweir_inspect::finding::{Finding, Rule};
use toolweir_wire::{Digest, Json};

use crate::class::{Class, ClassOrigin, Effect, Hint, WritingArgument};
use crate::config::OnChange;
use crate::pins::changes::{Change, changes};
use crate::pins::launch::Launch;
use crate::pins::lock::{Definition, ListKind, Pin, Pins};
use crate::pins::offer::Offer;
use crate::schema::Schema;
use crate::servers::catalog::Server;

/// One server's differences from its pins, and the user's answers so far.
pub struct Review<'a> {
    server: &'a Server,
    offer: &'a Offer,
    pub items: Vec<Item<'a>>,
}

/// One difference that the user is asked to approve.
pub struct Item<'a> {
    pub change: Change<'a>,
    /// Reasons for suspicion. A flagged item needs a yes of its own.
    pub flags: Vec<Finding>,
    /// What the user should know, though it is no sign of an attack.
    pub notes: Vec<String>,
    pub hint: Option<Hint>,
    /// The user's answer on a tool's effect. The config outranks it.
    pub effect: Option<Effect>,
    /// The user lets its wording vary from now on, while the model keeps reading the approved text.
    pub keeps_pinned: bool,
    pub is_approved: bool,
}

impl<'a> Review<'a> {
    pub fn new(server: &'a Server, offer: &'a Offer, neighbours: &Neighbours) -> Self {
        let mut items: Vec<_> = changes(&server.pins, offer).into_iter().map(Item::new).collect();
        for item in &mut items {
            item.examine(&server.name, neighbours);
        }
        Self { server, offer, items }
    }

    /// The class that `item` gets if it is approved as it stands.
    pub fn class_of(&self, item: &Item<'_>) -> Option<Class> {
        Some(Class::of_definition(&self.server.settings, item.tool()?, item.definitions().1?.json(), item.effect))
    }

    /// How many items are still unapproved, and so stay hidden or refused.
    pub fn left(&self) -> usize {
        self.items.iter().filter(|item| self.is_left(item)).count()
    }

    pub fn is_left(&self, item: &Item<'_>) -> bool {
        !item.is_approved && !self.is_tolerated(item)
    }

    pub fn is_tolerated(&self, item: &Item<'_>) -> bool {
        item.change.is_tolerated(&self.server.settings)
    }

    /// The old pins with each approved item applied. Known items keep their order.
    pub fn pins(&self) -> Pins {
        let (settings, offer) = (&self.server.settings, self.offer);
        let mut pins = Pins {
            launch: Launch::of(settings),
            revision: Some(offer.revision.as_str().into()),
            features: offer.features.clone(),
            ..(*self.server.pins).clone()
        };
        for (name, pin) in &mut pins.tools {
            pin.class = Some(Class::of_definition(
                settings,
                name,
                pin.definition.json(),
                pin.class.and_then(|class| class.answered()),
            ));
        }
        for item in self.items.iter().filter(|item| item.is_approved) {
            match item.change {
                Change::Identity(_, identity) => pins.identity = identity.cloned(),
                Change::Instructions(_, instructions) => pins.instructions = instructions.cloned(),
                Change::Removed(kind, name) => _ = pins.list_mut(kind).shift_remove(name),
                Change::Ambiguous(..) => {}
                Change::New(kind, name, offered) | Change::Changed(kind, name, _, offered) => {
                    let kept = pins.list(kind).get(name).and_then(|pin| pin.on_change);
                    let on_change = item.keeps_pinned.then_some(OnChange::KeepPinned).or(kept);
                    let pin = Pin {
                        class: self.class_of(item),
                        needs: offered.needs,
                        also: offered.also.clone(),
                        on_change,
                        definition: offered.definition.clone(),
                    };
                    pins.list_mut(kind).insert(name.into(), pin);
                }
            }
        }
        pins
    }
}

impl<'a> Item<'a> {
    fn new(change: Change<'a>) -> Self {
        let mut item = Self {
            change,
            flags: Vec::new(),
            notes: Vec::new(),
            hint: None,
            effect: None,
            keeps_pinned: false,
            is_approved: false,
        };
        let Some(definition) = item.definitions().1 else { return item };
        let Some(name) = item.tool() else { return item };
        let hint = Hint::of(name, definition.json());
        item.hint = Some(hint);
        if let Err(why) = Schema::for_arguments(definition.json().get("inputSchema")) {
            item.notes.push(format!("Its calls will be refused, since {why}."));
        }
        let output = Some(definition.json().get("outputSchema")).filter(|schema| schema.is_object());
        if let Some(Err(why)) = output.map(Schema::compile) {
            item.notes.push(format!("The shape of its results will not be checked, since {why}."));
        }
        if let Change::Changed(_, _, pin, _) = item.change {
            // An answer of "read" was about the old definition. It stands only while the hints do not turn against it.
            let old = pin.definition.json();
            let hints_agree =
                hint == Hint::of(name, old) && !definition.json().get("annotations").get("destructiveHint").is_true();
            let kept = pin.class.filter(|class| class.by == ClassOrigin::Review).map(|class| class.effect);
            let has_same_marks = old.get("annotations").raw() == definition.json().get("annotations").raw();
            // That answer may have counted on the check of an argument that is no longer recognised.
            let checked =
                |definition| WritingArgument::all_in(name, definition).into_iter().map(|it| (it.name, it.writes_with));
            let keeps_checks = checked(old).all(|argument| checked(definition.json()).any(|new| new == argument))
                && (hint == Hint::ReadByArguments || Hint::of(name, old) != Hint::ReadByArguments);
            item.effect =
                kept.filter(|effect| *effect == Effect::Write || (keeps_checks && (hints_agree || has_same_marks)));
        }
        item
    }

    fn examine(&mut self, server: &str, neighbours: &Neighbours) {
        let Some(definition) = self.definitions().1 else { return };
        for finding in findings_in(definition.json(), self.tool(), server, neighbours) {
            if finding.is_flag() {
                self.flags.push(finding);
            } else if finding.rule != Rule::SharedName {
                self.notes.push(format!("{} ({})", finding.rule.why(), finding.quote));
            }
        }
    }

    /// The approved and the offered text.
    pub fn definitions(&self) -> (Option<&'a Definition>, Option<&'a Definition>) {
        match self.change {
            Change::Identity(old, new) | Change::Instructions(old, new) => (old, new),
            Change::New(_, _, offered) => (None, Some(&offered.definition)),
            Change::Changed(_, _, pin, offered) => (Some(&pin.definition), Some(&offered.definition)),
            Change::Removed(..) | Change::Ambiguous(..) => (None, None),
        }
    }

    /// The name of the new or changed tool that this is about.
    pub fn tool(&self) -> Option<&'a str> {
        match self.change {
            Change::New(ListKind::Tools, name, _) | Change::Changed(ListKind::Tools, name, ..) => Some(name),
            _ => None,
        }
    }

    pub fn name(&self) -> &'a str {
        match self.change {
            Change::Identity(..) => "identity",
            Change::Instructions(..) => "instructions",
            Change::New(_, name, _)
            | Change::Changed(_, name, ..)
            | Change::Removed(_, name)
            | Change::Ambiguous(_, name) => name,
        }
    }

    /// Tells this item from the server's others, whatever its text is.
    pub fn key(&self) -> Digest {
        let list = match self.change {
            Change::Identity(..) | Change::Instructions(..) => "",
            Change::New(kind, ..)
            | Change::Changed(kind, ..)
            | Change::Removed(kind, _)
            | Change::Ambiguous(kind, _) => kind.key(),
        };
        Digest::of(&[list.as_bytes(), self.name().as_bytes()])
    }

    /// What happened, for people: "new tool", "changed instructions".
    pub fn label(&self) -> String {
        let age = |old: Option<&Definition>| if old.is_some() { "changed" } else { "new" };
        match self.change {
            Change::Identity(old, _) | Change::Instructions(old, _) => format!("{} server", age(old)),
            Change::New(kind, ..) => format!("new {}", kind.noun()),
            Change::Changed(kind, ..) => format!("changed {}", kind.noun()),
            Change::Removed(kind, _) => format!("removed {}", kind.noun()),
            Change::Ambiguous(kind, _) => format!("two definitions of the {}", kind.noun()),
        }
    }

    pub fn can_be_approved(&self) -> bool {
        !matches!(self.change, Change::Ambiguous(..))
    }

    /// Whether the server worded it differently on two starts within this review.
    pub fn varies(&self) -> bool {
        matches!(self.change, Change::New(_, _, offered) | Change::Changed(_, _, _, offered) if !offered.also.is_empty())
    }

    /// Takes the effect that a person would be asked to confirm.
    pub fn trust_hint(&mut self) {
        self.effect = self.hint.map(Hint::effect);
    }

    /// Fills in the effect that a person is asked to confirm.
    pub fn propose(&mut self) {
        if matches!(self.change, Change::New(..)) {
            self.trust_hint();
        }
    }
}

/// Lets `--trust-hints` settle tools that an earlier unattended review left in the strictest class.
pub fn trust_hints_where_unanswered(server: &Server, pins: &mut Pins) {
    for (name, pin) in
        pins.tools.iter_mut().filter(|(_, pin)| pin.class.is_none_or(|class| class.by == ClassOrigin::Default))
    {
        let definition = pin.definition.json();
        pin.class =
            Some(Class::of_definition(&server.settings, name, definition, Some(Hint::of(name, definition).effect())));
    }
}

/// Everything that is suspect about a definition. `tool` is its name, if it is a tool's.
pub fn findings_in(definition: Json<'_>, tool: Option<&str>, server: &str, neighbours: &Neighbours) -> Vec<Finding> {
    let mut findings = Model::BUILT_IN.examine_definition(definition, server, neighbours);
    let contradictory = tool.filter(|name| Hint::of(name, definition) == Hint::Contradictory);
    findings.extend(contradictory.map(|name| Finding::new(Rule::ContradictoryHint, name).at("annotations")));
    findings
}
