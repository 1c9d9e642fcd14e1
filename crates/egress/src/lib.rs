//! A sandbox's only way to the network.
//!
//! A sandbox has no route out. Its name lookups and connections arrive at its [`Egress`], inside the gateway, which asks
//! an [`EgressPolicy`] about each one and then makes the real connection itself. On the way it can replace a placeholder
//! by a [`Credential`] that the sandbox never sees.
//!
//! Start reading at `policy.rs`, for what is asked, and `egress.rs`, which asks. `resolver.rs`, `listeners.rs` and
//! `proxy.rs` are the ways in. `relay.rs` and `http.rs` carry an admitted connection to its host, and
//! `waiting.rs` holds one that needs the user's answer.
#![forbid(unsafe_code)]

mod credentials;
mod egress;
mod http;
mod listeners;
mod policy;
mod proxy;
mod relay;
mod resolver;
mod waiting;

pub use credentials::Credential;
pub use egress::{Egress, SandboxPorts};
pub use listeners::DNS_PORT;
pub use policy::{EgressEvent, EgressPolicy, FixedGrants, Hold, RequestRefusal};
pub use proxy::ProxyAddress;
pub use waiting::Ungranted;
