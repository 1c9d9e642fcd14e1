//! The items that reviews left unapproved, so that a later review remembers a no and the page can count them.

use std::collections::HashSet;

use async_trait::async_trait;
use toolweir_wire::Digest;

use crate::error::StoreError;

#[async_trait(?Send)]
pub trait ReviewStore {
    /// `decisions` has each item of the server's latest review, by its key. A no lasts until that item is approved.
    async fn record_review(&self, server: &str, decisions: &[(Digest, ItemDecision)]) -> Result<(), StoreError>;

    /// The keys of the items that a person has said no to.
    async fn declined_items(&self, server: &str) -> Result<HashSet<Digest>, StoreError>;

    /// How many items the server's latest review left unapproved.
    async fn count_unapproved(&self, server: &str) -> Result<u32, StoreError>;
}

/// What one review made of an item.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ItemDecision {
    Approved,
    /// Left out by a review that asked nobody.
    Skipped,
    /// A person said no.
    Declined,
}
