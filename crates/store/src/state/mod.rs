//! The state that all of Toolweir's processes share: its records, and the operations that a database offers on them.

pub mod answers;
pub mod contexts;
pub mod grants;
pub mod queue;
pub mod reviews;
pub mod tokens;
pub mod untrusted_writes;

use async_trait::async_trait;
use toolweir_wire::Digest;

use crate::error::StoreError;
use answers::AnswerStore;
use contexts::ContextStore;
use grants::GrantStore;
use queue::QueueStore;
use reviews::ReviewStore;
use tokens::TokenStore;
use untrusted_writes::UntrustedWriteStore;

/// One process's connection to the shared state.
///
/// These promises hold for every operation, and `toolweir-store-contract` tests them:
/// - When it returns, its change is committed, and every other connection sees it.
/// - If its future is dropped half way, its change is made whole or not at all.
/// - It may be called while others are under way on the same connection. Their changes then come in any order.
///
/// A connection is opened by its first operation, so a process that needs no state pays nothing for it.
#[async_trait(?Send)]
pub trait Store:
    ContextStore + QueueStore + AnswerStore + GrantStore + UntrustedWriteStore + TokenStore + ReviewStore
{
    /// Names the state as it is now. Take it before reading what is to be kept in memory.
    async fn generation(&self) -> Result<Generation, StoreError>;

    /// Whether what was read after `generation` was taken is still true. In any doubt the answer is `false`.
    ///
    /// Every call asks this several times, so it must make no query and wait for nothing.
    fn is_unchanged_since(&self, generation: Generation) -> bool;

    /// The same key for every connection. It never changes, so a caller may keep it.
    async fn digest_key(&self) -> Result<DigestKey, StoreError>;
}

/// A version of the whole state. Only the database that made it knows what its bytes mean.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Generation(pub [u8; 48]);

/// The secret behind placeholders, fingerprints and the log's digests. It has no `Debug`, so it cannot be printed.
#[derive(Clone, Copy)]
pub struct DigestKey([u8; 32]);

impl DigestKey {
    pub fn new(secret: [u8; 32]) -> Self {
        Self(secret)
    }

    /// A digest that only the key's holder can make, so that nobody else can test it against guesses.
    pub fn digest(&self, parts: &[&[u8]]) -> Digest {
        Digest::of(&[&self.0, &Digest::of(parts).0])
    }
}
