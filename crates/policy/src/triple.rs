//! Finds the servers that together give a model private data, untrusted content and a way out.

use std::collections::BTreeSet;

use crate::catalog::{Catalog, Server};
use crate::class::{Class, Effect, Reach};
use crate::flow::list;

/// One way out, and what could be steered into it.
#[derive(Debug)]
pub struct Triple {
    pub exit: String,
    pub reach: Reach,
    pub private: BTreeSet<String>,
    pub untrusted: BTreeSet<String>,
    /// Its `"*"` is what makes it a way out.
    pub can_be_narrowed: bool,
}

/// The widest class among a server's tools, or what its launch allows if none is pinned yet.
pub fn widest_tool(server: &Server) -> Class {
    let classes = server
        .pins
        .tools
        .iter()
        .map(|(name, pin)| Class::of(&server.settings, name, pin.class.and_then(|class| class.answered())));
    classes.reduce(Class::or_stricter).unwrap_or(server.exposure.strictest())
}

pub fn triples(catalog: &Catalog) -> Vec<Triple> {
    let classes: Vec<_> = catalog.servers.values().map(|server| (server, widest_tool(server))).collect();
    let exits = classes.iter().filter(|(_, class)| {
        class.reach == Reach::Anywhere || (class.reach == Reach::Service && class.effect == Effect::Write)
    });
    let triples = exits.filter(|(exit, _)| !exit.settings.is_loopback_only()).map(|(exit, class)| {
        let rivals = catalog.config.rivals(&exit.name);
        let giving = |gives: fn(&Class) -> bool| {
            classes
                .iter()
                .filter(|(server, class)| gives(class) && !rivals.contains(&server.name))
                .map(|(server, _)| server.name.clone())
                .collect()
        };
        let can_be_narrowed = exit.settings.sandbox.hosts().iter().any(|host| host == "*");
        Triple {
            exit: exit.name.clone(),
            reach: class.reach,
            private: giving(|class| class.returns.private),
            untrusted: giving(|class| class.returns.untrusted),
            can_be_narrowed,
        }
    });
    triples.filter(|triple| !triple.private.is_empty() && !triple.untrusted.is_empty()).collect()
}

impl Triple {
    pub fn description(&self) -> String {
        let way = if self.reach == Reach::Anywhere { "can reach any address" } else { "can publish to its service" };
        format!(
            "Text from {} could steer private data from {} into {}, which {way}. Toolweir asks before that happens.",
            list(&self.untrusted),
            list(&self.private),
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

    pub fn remedy(&self) -> String {
        let remedies = [
            (!self.pairs().is_empty())
                .then(|| format!("under [context], write apart = {}", serde_json::json!(self.pairs()))),
            self.can_be_narrowed
                .then(|| format!("replace \"*\" in the `sandbox.net` of {} with the hosts that it needs", self.exit)),
            (self.private.contains(&self.exit) && !self.can_be_narrowed)
                .then(|| format!("give {} fewer private things to read, or deny its writes with a rule", self.exit)),
        ];
        format!("To rule it out: {}.", remedies.into_iter().flatten().collect::<Vec<_>>().join("; or "))
    }
}
