//! Finds the servers that together give a model private data, untrusted content and a way out.

use std::collections::BTreeSet;

use crate::class::{Class, Effect, Reach, Returns};
use crate::config::{Rule, Then};
use crate::prose::{list, list_quoted};
use crate::servers::catalog::{Catalog, Server};

/// One server through which data could leave the machine, with the servers whose data could leave through it.
#[derive(Debug)]
pub struct ExfiltrationRisk {
    /// The server that could send the data out.
    pub exit: String,
    pub reach: Reach,
    /// The servers that give the model private data.
    pub private: BTreeSet<String>,
    /// The servers that give the model text which could trick it.
    pub untrusted: BTreeSet<String>,
    /// The exit has `"*"` in `sandbox.net`, so a list of hosts could close it.
    pub can_be_narrowed: bool,
    /// The user's rules that let it be used unasked, in words.
    pub open_rules: BTreeSet<String>,
    /// The hosts that it may visit unasked.
    pub open_hosts: BTreeSet<String>,
}

/// Each pinned tool with its class under the present config, widened by its `cases`.
fn tool_classes(server: &Server) -> impl Iterator<Item = (&str, Class)> {
    classes_by_case(server).map(|(name, class, cases)| (name, cases.fold(class, Class::or_stricter)))
}

/// The pinned tools, by what their calls do.
#[derive(Default)]
pub struct ToolsByEffect<'a> {
    pub reads: Vec<&'a str>,
    pub writes: Vec<&'a str>,
    /// Their arguments decide for each call, as for a tool that takes SQL.
    pub either: Vec<&'a str>,
}

impl<'a> ToolsByEffect<'a> {
    pub fn of(server: &'a Server) -> Self {
        let mut tools = Self::default();
        for (name, class, mut cases) in classes_by_case(server) {
            let check = class.argument_check(name, server.pins.tools[name].definition.json());
            match class.effect {
                _ if check.can_fail() => tools.either.push(name),
                effect if cases.any(|case| case.effect != effect) => tools.either.push(name),
                Effect::Read => tools.reads.push(name),
                Effect::Write => tools.writes.push(name),
            }
        }
        tools
    }
}

/// Each pinned tool with its class when none of its `cases` holds, and its class in each of them.
fn classes_by_case(server: &Server) -> impl Iterator<Item = (&str, Class, impl Iterator<Item = Class>)> {
    server.pins.tools.iter().map(move |(name, pin)| {
        let class = Class::of_definition(
            &server.settings,
            name,
            pin.definition.json(),
            pin.class.and_then(|class| class.answered()),
        );
        let settings = server
            .settings
            .tool_settings(name)
            .find(|settings| settings.effect.is_some() || !settings.cases.is_empty());
        let cases = settings.into_iter().flat_map(|settings| &settings.cases).map(move |case| Class {
            effect: case.effect.unwrap_or(class.effect),
            returns: case.returns.unwrap_or(class.returns),
            reach: server.exposure.bound(case.reach.unwrap_or(class.reach)),
            ..class
        });
        (name.as_str(), class, cases)
    })
}

/// What a server can give the model and where it can send, through the tools that no rule always denies.
pub struct ServerRole<'a> {
    pub server: &'a Server,
    pub returns: Returns,
    /// The tools through which data could leave the machine.
    exits: Vec<Exit<'a>>,
}

struct Exit<'a> {
    class: Class,
    rules: Vec<&'a Rule>,
}

impl<'a> ServerRole<'a> {
    pub fn of(server: &'a Server) -> Self {
        // Until its tools are pinned, its launch is all there is to go on.
        let unpinned = server.pins.tools.is_empty().then(|| ("*", server.exposure.strictest()));
        // With many rules and tools, most pairs can be ruled out by the server's name alone.
        let prefix = format!("{}/", server.name);
        let rules = server.config.rules.iter().map(|rule| rule.get_ref());
        let rules: Vec<_> =
            rules.filter(|rule| rule.tool.text.starts_with(&prefix) || rule.tool.text.contains(['*', '?'])).collect();
        let denials: Vec<_> = rules.iter().filter(|rule| is_always(rule, Then::Deny)).collect();
        let has_network = !server.settings.is_loopback_only();
        let mut role = Self { server, returns: Returns::default(), exits: Vec::new() };
        for (name, class) in tool_classes(server).chain(unpinned) {
            let path = format!("{prefix}{name}");
            if denials.iter().any(|rule| rule.tool.matches(&path)) {
                continue;
            }
            role.returns.private |= class.returns.private;
            role.returns.untrusted |= class.returns.untrusted;
            if has_network
                && (class.reach == Reach::Anywhere || (class.reach == Reach::Service && class.effect == Effect::Write))
            {
                role.exits.push(Exit {
                    class,
                    rules: rules.iter().copied().filter(|rule| rule.tool.matches(&path)).collect(),
                });
            }
        }
        role
    }

    /// How far the server can send data, or `None` if no data can leave through it.
    pub fn exit_reach(&self) -> Option<Reach> {
        self.exits.iter().map(|exit| exit.class.reach).max()
    }

    /// The `allow` rules that let a way out be used after text from one of `untrusted`, each in words.
    fn openings(&self, untrusted: &BTreeSet<String>) -> BTreeSet<String> {
        let mut openings = BTreeSet::new();
        for Exit { class, rules } in &self.exits {
            // A rule still applies after its own tool's untrusted results.
            let is_open = |rule: &&&Rule| {
                rule.then == Then::Allow
                    && (class.returns.untrusted
                        || rule.despite.iter().any(|glob| untrusted.iter().any(|name| glob.matches(name))))
            };
            if !rules.iter().any(|rule| is_always(rule, Then::Ask)) {
                openings.extend(rules.iter().filter(is_open).map(|rule| match &rule.when {
                    Some(condition) => format!("`{}` (when {})", rule.tool.text, condition.text),
                    None => format!("`{}`", rule.tool.text),
                }));
            }
        }
        openings
    }
}

fn is_always(rule: &Rule, then: Then) -> bool {
    rule.then == then && rule.when.is_none()
}

pub fn exfiltration_risks(catalog: &Catalog) -> Vec<ExfiltrationRisk> {
    risks_among(&catalog.servers.values().map(|server| ServerRole::of(server)).collect::<Vec<_>>())
}

pub fn risks_among(roles: &[ServerRole<'_>]) -> Vec<ExfiltrationRisk> {
    let risks = roles.iter().filter_map(|role| {
        let (exit, reach) = (role.server, role.exit_reach()?);
        let rivals = exit.config.rivals(&exit.name);
        let giving = |gives: fn(Returns) -> bool| -> BTreeSet<_> {
            let sources = roles.iter().filter(|role| gives(role.returns) && !rivals.contains(&role.server.name));
            sources.map(|role| role.server.name.clone()).collect()
        };
        let untrusted = giving(|returns| returns.untrusted);
        let can_visit = role.exits.iter().any(|exit| exit.class.effect == Effect::Read);
        Some(ExfiltrationRisk {
            exit: exit.name.clone(),
            reach,
            private: giving(|returns| returns.private),
            open_rules: role.openings(&untrusted),
            open_hosts: exit.config.context.hosts.iter().filter(|_| can_visit).cloned().collect(),
            untrusted,
            can_be_narrowed: exit.settings.sandbox.hosts().iter().any(|host| host == "*"),
        })
    });
    risks.filter(|risk| !risk.private.is_empty() && !risk.untrusted.is_empty()).collect()
}

impl ExfiltrationRisk {
    pub fn description(&self) -> String {
        let way = if self.reach == Reach::Anywhere { "can reach any address" } else { "can publish to its service" };
        let guard = match (self.open_rules.len(), self.open_hosts.is_empty()) {
            (0, true) => "Toolweir asks before that happens.".into(),
            (0, false) => {
                format!("Toolweir asks first, except for visits to {}, which you have allowed.", list(&self.open_hosts))
            }
            (1, _) => {
                format!("Toolweir would not ask first, since your rule for {} allows it.", list(&self.open_rules))
            }
            _ => format!("Toolweir would not ask first, since your rules for {} allow it.", list(&self.open_rules)),
        };
        format!(
            "Text from {} could trick the model into sending private data from {} to `{}`, which {way}. {guard}",
            list_quoted(&self.untrusted),
            list_quoted(&self.private),
            self.exit
        )
    }

    /// The `apart` pairs that would keep other servers' private data from it.
    pub fn pairs(&self) -> Vec<[String; 2]> {
        self.private
            .iter()
            .filter(|source| **source != self.exit)
            .map(|source| [source.clone(), self.exit.clone()])
            .collect()
    }

    /// What the user can change in the config so that the risk is gone.
    pub fn remedy(&self) -> String {
        let remedies = [
            (!self.open_rules.is_empty()).then(|| "change the rule's `allow` to `deny`".into()),
            (!self.pairs().is_empty()).then(|| {
                format!(
                    "keep these servers out of the same conversation, with apart = {} under [context] in the config",
                    serde_json::json!(self.pairs())
                )
            }),
            self.can_be_narrowed
                .then(|| format!("replace \"*\" in the `sandbox.net` of `{}` with the hosts that it needs", self.exit)),
            (self.private.contains(&self.exit) && !self.can_be_narrowed)
                .then(|| format!("give `{}` fewer private things to read, or deny its writes with a rule", self.exit)),
        ];
        format!("To rule it out: {}.", remedies.into_iter().flatten().collect::<Vec<_>>().join("; or "))
    }
}
