//! Turns an answer that the user keeps giving into a narrow rule.

use std::path::Path;

use toolweir_store::Places;
use toolweir_store::audit::{self, Filter};
use toolweir_store::queue::{Entry, Kind};
use toolweir_wire::{Doc, quote};

const REPEATS: usize = 2;

/// Arguments that say where a call goes, as opposed to what it carries there.
const TARGETS: [&str; 10] =
    ["to", "cc", "bcc", "recipient", "channel", "channel_id", "owner", "repo", "project", "table"];

/// The rule's `tool` and `when`. There is none for a call whose target cannot be told.
pub fn rule(places: &Places, entry: &Entry) -> Option<(String, String)> {
    let tool = Some(format!("{}/{}", entry.server, entry.tool))
        .filter(|tool| entry.kind == Kind::Call && !tool.contains(['*', '?']))?;
    let arguments = Doc::parse(entry.arguments.as_str()).ok()?;
    let (mut conditions, mut names) = (Vec::new(), Vec::new());
    for (key, value) in arguments.root().members() {
        let name = key.as_str()?;
        let path = value.as_str().filter(|text| {
            text.starts_with('/') && ["path", "source", "destination"].iter().any(|end| name.ends_with(end))
        });
        if let Some(path) = path {
            let folder =
                Path::new(&*path).parent().filter(|folder| !places.home.starts_with(folder) && !path.contains(".."))?;
            conditions.push(format!("args[{}].isUnder({})", quote(&name), quote(folder.to_str()?)));
        } else if TARGETS.contains(&&*name) {
            conditions.push(format!("args[{}] == {}", quote(&name), value.compact()));
        }
        names.push(quote(&name));
    }
    let since = jiff::Timestamp::now().checked_sub(jiff::SignedDuration::from_hours(24)).ok();
    let filter = Filter {
        server: Some(entry.server.clone().into()),
        tool: Some(entry.tool.clone().into()),
        verdict: Some("approved".into()),
        since,
        until: None,
    };
    let is_offered = !conditions.is_empty() && audit::latest(&places.state, &filter, REPEATS).ok()?.len() == REPEATS;
    // An argument that this call lacks could be a second target.
    is_offered.then(|| (tool, format!("{} && args.all(name, name in [{}])", conditions.join(" && "), names.join(", "))))
}
