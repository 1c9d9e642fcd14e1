//! What is known of a server without starting it: what it can touch, and what of it waits for a review.

mod access;
mod coverage;
mod protection;

use std::collections::BTreeSet;

use toolweir_policy::servers::catalog::{Catalog, ReviewStatus, Server};
use toolweir_policy::servers::exfiltration_risk::{ExfiltrationRisk, ServerRole, risks_among};
use toolweir_sandbox::LocalMachine;
use toolweir_store::grants::GrantKind;
use toolweir_store::grants::StoredGrant;
use toolweir_store::queue::{EntryKind, PendingEntry};

pub use access::{Confinement, ServerAccess};
pub use coverage::Coverage;
pub use protection::{describe_protection, exposed_secrets};

use crate::text::count;
use crate::{Admin, AdminError};

/// What the state says about servers, beyond their config and their pins. It is read once for all of them. The default
/// knows of no answer and no question, for a caller that cannot open the state.
#[derive(Default)]
pub struct Overview {
    lasting_answers: Vec<StoredGrant>,
    questions: Vec<PendingEntry>,
    /// Each server whose last review left items out, and how many.
    left_unapproved: Vec<(String, usize)>,
}

impl Admin {
    pub async fn overview(&self, catalog: &Catalog) -> Result<Overview, AdminError> {
        let mut left_unapproved = Vec::new();
        for name in catalog.servers.keys() {
            let left = self.store.count_unapproved(name).await? as usize;
            if left > 0 {
                left_unapproved.push((name.clone(), left));
            }
        }
        Ok(Overview {
            lasting_answers: self.store.grants(None).await?,
            questions: self.store.pending().await?,
            left_unapproved,
        })
    }
}

impl Overview {
    pub fn access(&self, server: &Server) -> ServerAccess {
        ServerAccess::of(&server.settings, &self.agreed_to(&server.name, GrantKind::Root))
    }

    /// A sentence for each tool or other part of the server that is kept from the model until a review.
    pub fn held_parts(&self, server: &Server) -> Vec<String> {
        if server.status == ReviewStatus::Unreviewed {
            return Vec::new();
        }
        let entries = self.questions.iter().map(|pending| &pending.entry);
        let noticed = entries.filter(|entry| entry.kind == EntryKind::Review && entry.server == server.name);
        let left = self.left_unapproved.iter().filter(|(name, _)| *name == server.name);
        let left = left.map(|(_, left)| format!("Its last review left {} unapproved.", count(*left, "item")));
        noticed.map(|entry| entry.reason.clone()).chain(left).collect()
    }

    /// The ways in which private data could leave through these servers, with the hosts that answers have opened.
    pub fn exfiltration_risks(&self, roles: &[ServerRole<'_>]) -> Vec<ExfiltrationRisk> {
        let mut risks = risks_among(roles);
        for risk in &mut risks {
            risk.open_hosts.extend(self.agreed_to(&risk.exit, GrantKind::Host));
        }
        risks
    }

    fn agreed_to(&self, server: &str, kind: GrantKind) -> BTreeSet<String> {
        let answers = self.lasting_answers.iter();
        let matching = answers.filter(|agreed| agreed.server == server && agreed.kind == kind);
        matching.map(|agreed| agreed.subject.clone()).collect()
    }
}

/// Says why the server does not start, if its settings are not the approved ones.
pub fn why_launch_is_held(server: &Server) -> Option<&'static str> {
    match server.status {
        ReviewStatus::Approved => None,
        ReviewStatus::Unreviewed => Some("It does not start, since you have not approved it yet."),
        ReviewStatus::LaunchChanged => {
            Some("It does not start, since its command, variables or access have changed since you approved it.")
        }
    }
}

/// Says why an approved server does not start, if its program has changed. This hashes the program, which takes a while.
pub fn why_program_is_held(machine: &LocalMachine, server: &Server) -> Option<String> {
    if server.status != ReviewStatus::Approved {
        return None;
    }
    let error = machine.check_program(server).err().filter(|error| error.needs_review())?;
    Some(format!("It does not start: {error}."))
}
