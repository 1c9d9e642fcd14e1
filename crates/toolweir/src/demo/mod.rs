//! `toolweir demo`: a hijacked client attacks small built-in servers, first directly and then through the real gateway.

mod attacks;
mod servers;
mod stage;

use anyhow::Result;

pub use servers::serve;

use crate::Status;
use crate::terminal::{bad, bold, dim, good, out};
use stage::Stage;

pub fn run() -> Result<Status> {
    out!("A scripted client plays a model that obeys every attacker. All files are decoys in a temporary folder.");
    let mut is_as_promised = true;
    for (number, attack) in attacks::ALL.iter().enumerate() {
        out!("\n{}\n   {}", bold(format!("{}. {}", number + 1, attack.title)), dim(attack.story));
        for (label, protection) in attack.rounds {
            let outcome = (attack.play)(&Stage::new(*protection)?)?;
            let verdict = if outcome.is_harmed { bad("HARMED ") } else { good("stopped") };
            out!("   {label:<19}{verdict}  {}", toolweir_inspect::hidden::visible(&outcome.evidence));
            is_as_promised &= outcome.is_harmed == (*protection == stage::Defences::None);
        }
    }
    if is_as_promised {
        out!(
            "\n{} To guard your own servers: toolweir init",
            good("Every attack worked without Toolweir, and none with it.")
        );
    } else {
        out!(
            "\n{}",
            bad("An attack did not go as described. Run `toolweir doctor` to check the sandbox, and report this if \
                 it finds nothing.")
        );
    }
    Ok(Status::failed_if(!is_as_promised))
}
