//! Compares a server with what the user approved before, and pins what they approve now.
//!
//! A review has five steps. Each takes the value that the one before it returned, so none can be skipped.
//!
//! 1. [`Reviewer::check_launch`] finds what is new in the command and the grants. Listing a server runs its code, so
//!    the user approves this first.
//! 2. [`Reviewer::examine`] installs the server, starts it, reads its lists and stops it. It proposes the grants that
//!    the server seems to lack. If [`ApprovedLaunch::answer`] takes any, this step is repeated.
//! 3. [`Reviewer::assess`] compares those lists with the pins, and proposes an answer for each difference.
//! 4. The user changes the answers that they disagree with, and [`Assessment::conclude`] turns them into pins.
//! 5. [`Admin::save_reviews`](crate::Admin::save_reviews) writes the lock and the log.

mod assessment;
mod code;
mod examination;
mod failure;
mod launch;
mod profile_rules;
mod reviewer;
mod save;

pub use assessment::{Assessment, Conclusion};
pub(crate) use code::pin_code;
pub use code::{CodeChanges, PackageChange, VersionChange};
pub use examination::Examination;
pub use failure::StartFailure;
pub use launch::{ApprovedLaunch, LaunchCheck, UnapprovedLaunch};
pub use profile_rules::ProfileRules;
pub use reviewer::{Reviewer, Step, servers_at_once};
pub use toolweir_policy::servers::approval::Decider;
