//! Why an operation was not carried out.

use toolweir_store::StoreError;

/// A server that fails is not among these: that is a finding of its review, and other servers' reviews go on.
#[derive(Debug, thiserror::Error)]
pub enum AdminError {
    // The user named something that is not there.
    #[error("the config has no server `{name}` (it has: {}). Add it with `toolweir add`", listed(known))]
    NoServer { name: String, known: Vec<String> },
    #[error("there is no such context. `toolweir context` lists the recent ones")]
    NoContext,
    #[error("several questions have an id that starts with `{0}`. Type more of the id")]
    AmbiguousId(String),

    // The user asked for something that an answer cannot do.
    #[error("a change to a server can be approved only after you have seen it. Run `toolweir review '{server}'`")]
    NeedsReview { server: String },

    // What the user was looking at has changed since.
    #[error(
        "no question with the id `{0}` is waiting, so nothing was changed. It may have been answered already, or its \
         call was cancelled. `toolweir pending` lists the open ones"
    )]
    NoQuestion(String),
    #[error("that rule is no longer on offer, so nothing was allowed or added. Look at the question again")]
    RuleNotOffered,
    #[error(
        "the review of {} is out of date: its settings or approvals were changed while you looked at it. Nothing of it \
         was saved. Review it again",
        .0.join(", ")
    )]
    OutdatedReview(Vec<String>),

    // Toolweir's own files cannot be used. The cause says whether their content or the system is at fault.
    #[error(transparent)]
    Store(#[from] StoreError),
}

fn listed(names: &[String]) -> String {
    if names.is_empty() { "none".into() } else { names.join(", ") }
}
