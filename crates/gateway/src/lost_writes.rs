//! Tells of a write that succeeded only inside the sandbox, and goes when the server stops.

use std::time::SystemTime;

use toolweir_policy::class::Effect;
use toolweir_policy::{Call, path_arguments};
use toolweir_store::queue::{Entry, Kind};

use crate::Context;
use crate::guard::Cleared;

const NOTICE: &str = "Toolweir: the server has no grant for the place that it wrote to. What it wrote is only inside its sandbox, and goes when the server stops. Tell the user.";

/// Tells the user, and returns what to tell the model.
pub fn report(context: &Context, cleared: &Cleared, call: Call<'_>, sent: SystemTime) -> Option<&'static str> {
    let (Cleared { permit, server, link, .. }, gateway) = (cleared, &context.gateway);
    let root = link.own_root.borrow().clone().filter(|_| permit.class().effect == Effect::Write)?;
    let named = path_arguments(call.arguments, false);
    let mut named = named.iter().take(64).filter_map(|path| gateway.paths.real(path));
    // A profile has granted all that is worth keeping.
    let unnamed = || server.settings.builtin.is_none().then(|| root.stored_in(&gateway.places.home, sent))?;
    let path = named.find(|path| root.alone_holds(path)).or_else(unnamed)?;
    let reason = format!(
        "What the server wrote in {} stayed inside its sandbox and will be lost. Add that folder to its `sandbox.write`, or set `sandbox.lasting_home`.",
        context.vault.scanner(gateway, &server.name).mask(&path.parent()?.to_string_lossy())
    );
    gateway.tell(&Entry::about(Kind::Notice, &server.name, "", &reason));
    Some(NOTICE)
}
