//! The config and the lock together: which servers a gateway serves, and under what names.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use indexmap::IndexMap;
use toolweir_inspect::definition::Neighbours;
use toolweir_wire::mirror::Mirror;

use super::{approved_profile, names};
use crate::class::address::Addressing;
use crate::class::services;
use crate::class::{ArgumentCheck, Class, Effect, Exposure, Reach};
use crate::config::condition::Evaluator;
use crate::config::{Case, Config, ServerConfig};
use crate::pins::launch::Launch;
use crate::pins::lock::{ListKind, Lock, Pin, Pins};
use crate::pins::offer::Offer;
use crate::schema::{Schema, Unusable};
use crate::servers::StandingGrant;
use crate::{Call, Method};

/// Every configured server, as of one reading of the config and the lock.
pub struct Catalog {
    pub config: Rc<Config>,
    pub servers: IndexMap<String, Rc<Server>>,
}

impl Catalog {
    /// `home` is the user's home folder, which the profiles need to know.
    pub fn new(config: Config, lock: &Lock, home: &Path) -> Self {
        let config = Rc::new(config);
        let servers = config.servers.iter().map(|(name, settings)| {
            let with = |settings| Server::new(name, settings, &config, lock.servers.get(name).cloned());
            let server = with(config.profiles.apply(settings.get_ref().clone(), home));
            (name.clone(), Rc::new(approved_profile::settings(settings.get_ref(), &server, home).map_or(server, with)))
        });
        Self { servers: servers.collect(), config }
    }

    /// The names of all approved tools. Review flags a server whose text speaks of another server's tool.
    pub fn neighbours(&self) -> Neighbours {
        let mut neighbours = Neighbours::default();
        for server in self.servers.values() {
            for tool in server.pins.tools.keys() {
                neighbours.add(&server.name, tool);
            }
        }
        neighbours
    }

    /// Describes the settings that name no configured server, and the rules that name one tool which their server does not have.
    pub fn dangling(&self) -> Vec<String> {
        let lacks_tool = |rule: &&str| {
            let Some((server, tool)) = rule.split_once('/').filter(|(_, tool)| !tool.contains(['*', '?', '/'])) else {
                return false;
            };
            let pinned = self.servers.get(server).map(|server| &server.pins.tools).filter(|tools| !tools.is_empty());
            tool != Method::Answer.as_str() && pinned.is_some_and(|tools| !tools.contains_key(tool))
        };
        let rules = self.config.rules.iter().map(|rule| rule.get_ref().tool.text.as_str()).filter(lacks_tool);
        let problems = rules
            .map(|rule| format!("the rule for `{rule}` names no approved tool of that server, so it has no effect"));
        self.config.dangling().into_iter().chain(problems).collect()
    }

    /// This catalog with each `danger_unpinned` server's present offer in place of its pins.
    #[must_use]
    pub fn with_offer(&self, name: &str, offer: &Offer) -> Self {
        let mut servers = self.servers.clone();
        if let Some(server) = servers.get_mut(name).filter(|server| server.settings.danger_unpinned) {
            *server = Rc::new(server.with_offer_as_pins(offer));
        }
        Self { config: self.config.clone(), servers }
    }
}

/// One configured server, with its profile applied and its approvals beside it.
pub struct Server {
    pub name: String,
    pub settings: ServerConfig,
    pub status: ReviewStatus,
    pub exposure: Exposure,
    /// What the model may read. Empty for a server that was never reviewed.
    pub pins: Rc<Pins>,
    /// What the user reviewed. It differs from `pins` only under `danger_unpinned`.
    reviewed: Rc<Pins>,
    pub config: Rc<Config>,
    tools: Vec<OnceCell<Rc<Tool>>>,
    widest: OnceCell<Class>,
}

/// Whether the user has approved the way that a server is started.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReviewStatus {
    Approved,
    Unreviewed,
    /// Its command, variables or grants go beyond what was approved.
    LaunchChanged,
}

/// What a call to one tool needs, worked out on first use.
pub struct Tool {
    pub class: Class,
    pub input: Result<Schema, Unusable>,
    /// `None` also if it cannot be used. A result is then taken like that of a tool which promises no shape.
    pub output: Option<Schema>,
    pub mirrors: Vec<Mirror>,
    /// The positions, among the config's rules, of those that name this tool.
    pub(crate) rules: Vec<usize>,
    pub(crate) allows_undeclared: bool,
    pub(crate) allows_protected_paths: bool,
    pub addressing: Addressing,
    pub argument_check: ArgumentCheck,
    cases: Vec<Case>,
    local_arguments: Vec<String>,
}

impl Tool {
    /// Whether an argument stays with the server.
    pub(crate) fn is_local(&self, argument: &str) -> bool {
        self.local_arguments.iter().any(|local| local == argument)
    }

    /// The class that the first of the tool's `cases` to hold gives it, with that case. A case that cannot be evaluated
    /// can only make the class stricter.
    fn class_by_case(&self, exposure: Exposure, evaluator: &Evaluator<'_>) -> (Class, Option<&Case>) {
        let mut doubted = None;
        for case in &self.cases {
            let Class { effect, returns, reach, by } = self.class;
            let class = Class {
                effect: case.effect.unwrap_or(effect),
                returns: case.returns.unwrap_or(returns),
                reach: exposure.bound(case.reach.unwrap_or(reach)),
                by,
            };
            match evaluator.holds(&case.when) {
                Some(true) => return (class.or_stricter(doubted.unwrap_or(class)), Some(case)),
                None => doubted = Some(class.or_stricter(doubted.unwrap_or(class))),
                Some(false) => {}
            }
        }
        (self.class.or_stricter(doubted.unwrap_or(self.class)), None)
    }
}

impl Server {
    pub(crate) fn new(name: &str, settings: ServerConfig, config: &Rc<Config>, pins: Option<Rc<Pins>>) -> Self {
        let status = match &pins {
            None => ReviewStatus::Unreviewed,
            Some(pins) if Launch::of(&settings).beyond(&pins.launch).is_empty() => ReviewStatus::Approved,
            Some(_) => ReviewStatus::LaunchChanged,
        };
        let pins = pins.unwrap_or_default();
        let tools = vec![OnceCell::new(); pins.tools.len()];
        Self {
            name: name.into(),
            exposure: Exposure::of(&settings),
            settings,
            status,
            reviewed: pins.clone(),
            pins,
            config: config.clone(),
            tools,
            widest: OnceCell::new(),
        }
    }

    /// An approved tool. Its schemas are compiled on first use, so that start-up pays for none.
    pub fn tool(&self, name: &str) -> Option<&Rc<Tool>> {
        let (index, _, pin) = self.pins.tools.get_full(name)?;
        Some(self.tools[index].get_or_init(|| {
            let is_reviewed = self.reviewed.tools.get(name).is_some_and(|reviewed| reviewed.covers(&pin.definition));
            let answered = pin.class.and_then(|class| class.answered());
            let definition = pin.definition.json();
            let output = definition.get("outputSchema");
            let class = if is_reviewed { Class::of(&self.settings, name, answered) } else { self.exposure.strictest() };
            Rc::new(Tool {
                class,
                argument_check: class.argument_check(name, definition),
                addressing: Addressing::of(&self.settings, name, definition),
                cases: self
                    .settings
                    .tool_settings(name)
                    .find(|settings| is_reviewed && (settings.effect.is_some() || !settings.cases.is_empty()))
                    .map(|settings| settings.cases.clone())
                    .unwrap_or_default(),
                local_arguments: self
                    .settings
                    .tool_settings(name)
                    .flat_map(|settings| settings.local_arguments.clone())
                    .collect(),
                allows_protected_paths: self
                    .settings
                    .tool_settings(name)
                    .find_map(|settings| settings.allow_protected_paths)
                    == Some(true),
                input: Schema::for_arguments(definition.get("inputSchema")),
                output: output.is_object().then(|| Schema::compile(output).ok()).flatten(),
                mirrors: Mirror::all_in(definition.get("inputSchema")).unwrap_or_default(),
                rules: self.rules_for(name),
                allows_undeclared: self.settings.tool_settings(name).find_map(|settings| settings.allow_undeclared)
                    == Some(true),
            })
        }))
    }

    /// The class of one call, by its tool, the cases that hold for it and the addresses in it.
    pub(crate) fn class_of(&self, call: Call<'_>, tool: Option<&Tool>, evaluator: &Evaluator<'_>) -> Class {
        let settings = &self.settings;
        // This comes before any address is looked at, since to a database an address is only a value.
        let kept_local = |class: Class| {
            let stays_local = class.effect == Effect::Read
                && class.reach == Reach::Service
                && services::reaches_only_local_databases(settings);
            if stays_local { Class { reach: Reach::None, ..class } } else { class }
        };
        let read = || kept_local(Class { effect: Effect::Read, ..self.widest() });
        let by_address = || Addressing::default().apply(read(), None, settings, call.arguments);
        match (tool, call.method) {
            (Some(tool), _) => {
                let (mut class, case) = tool.class_by_case(self.exposure, evaluator);
                if case.is_none_or(|case| case.effect.is_none())
                    && tool.argument_check.writing_argument(call.arguments).is_some()
                {
                    class.effect = Effect::Write;
                }
                tool.addressing.apply(kept_local(class), case, settings, call.arguments)
            }
            (None, Method::Sample) => Class { effect: Effect::Write, ..self.widest() },
            (None, Method::Prompt) => by_address(),
            // A resource's address may have any scheme.
            (None, Method::ReadResource | Method::Subscribe) => Class { effect: Effect::Read, ..by_address() },
            (None, _) => read(),
        }
    }

    /// The class of what is not a tool call: as wide as any of the server's tools, and always untrusted.
    pub fn widest(&self) -> Class {
        *self.widest.get_or_init(|| {
            let classes = self.pins.tools.keys().map(|name| Class::of(&self.settings, name, None));
            classes.fold(self.exposure.strictest(), Class::or_stricter)
        })
    }

    /// This server as it would be with other pins, for trying them before they are written.
    #[must_use]
    pub fn with_pins(&self, pins: Pins) -> Self {
        Self::new(&self.name, self.settings.clone(), &self.config, Some(Rc::new(pins)))
    }

    /// This server with more paths than its config grants, which the user has allowed for one context.
    #[must_use]
    pub fn with_paths(&self, paths: &[StandingGrant]) -> Self {
        let mut settings = self.settings.clone();
        for grant in paths {
            match grant {
                StandingGrant::Read(path) => settings.sandbox.read.push(path.clone()),
                StandingGrant::Write(path) => settings.sandbox.write.push(path.clone()),
                _ => {}
            }
        }
        let widened = Self::new(&self.name, settings, &self.config, Some(self.pins.clone()));
        Self { reviewed: self.reviewed.clone(), status: self.status, ..widened }
    }

    /// The positions of the rules that name one of this server's tools or methods.
    pub(crate) fn rules_for(&self, name: &str) -> Vec<usize> {
        let path = format!("{}/{name}", self.name);
        let rules = self.config.rules.iter().enumerate();
        rules.filter(|(_, rule)| rule.get_ref().tool.matches(&path)).map(|(position, _)| position).collect()
    }

    /// This server with all that it offers in place of its pins. What was reviewed keeps its class.
    fn with_offer_as_pins(&self, offer: &Offer) -> Self {
        let mut pins = Pins { features: offer.features.clone(), ..(*self.reviewed).clone() };
        for kind in ListKind::ALL {
            let Ok(listing) = offer.list(kind) else { continue };
            let taken = listing.0.iter().map(|(name, offered)| {
                let reviewed = self.reviewed.list(kind).get(name).filter(|pin| pin.covers(&offered.definition));
                (name.clone(), reviewed.cloned().unwrap_or_else(|| Pin::new(offered.definition.clone())))
            });
            *pins.list_mut(kind) = taken.collect();
        }
        let taken = self.with_pins(pins);
        Self { reviewed: self.reviewed.clone(), status: self.status, ..taken }
    }
}

/// The part of a catalog that one client sees.
pub struct ClientView {
    pub catalog: Rc<Catalog>,
    pub servers: Vec<Rc<Server>>,
    /// Whether the client sees each name with its server's in front, as in `github__search`.
    pub is_aggregated: bool,
    routes: [OnceCell<HashMap<String, (usize, usize)>>; 3],
}

impl ClientView {
    /// A view of the servers in `names`, or of every server if that is empty.
    pub fn new(catalog: Rc<Catalog>, names: &[String], is_aggregated: bool) -> Self {
        let servers = catalog.servers.values().filter(|server| names.is_empty() || names.contains(&server.name));
        // A gateway that began with one server keeps its names, so it cannot take on another.
        let servers = servers.take(if is_aggregated { usize::MAX } else { 1 }).cloned().collect();
        Self { catalog, servers, is_aggregated, routes: Default::default() }
    }

    pub fn server(&self, name: &str) -> Option<&Rc<Server>> {
        self.servers.iter().find(|server| server.name == name)
    }

    /// Each pin of one kind, under the name that the client knows it by.
    pub fn listed(&self, kind: ListKind) -> impl Iterator<Item = (String, &Pin)> {
        self.servers.iter().flat_map(move |server| {
            server.pins.list(kind).iter().map(move |(name, pin)| (self.public_name(kind, server, name), pin))
        })
    }

    /// The server behind a public name, and its own name for the item.
    pub fn route(&self, kind: ListKind, public: &str) -> Option<(&Rc<Server>, &str)> {
        let routes = self.routes[kind as usize].get_or_init(|| {
            let mut routes = HashMap::new();
            for (position, server) in self.servers.iter().enumerate() {
                for (index, name) in server.pins.list(kind).keys().enumerate() {
                    routes.entry(self.public_name(kind, server, name)).or_insert((position, index));
                }
            }
            routes
        });
        let &(position, index) = routes.get(public)?;
        let server = &self.servers[position];
        Some((server, server.pins.list(kind).get_index(index)?.0))
    }

    fn public_name(&self, kind: ListKind, server: &Server, name: &str) -> String {
        if self.is_aggregated && kind != ListKind::Templates {
            names::qualified(&server.name, name)
        } else {
            name.into()
        }
    }
}
