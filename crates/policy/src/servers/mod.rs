//! The config and the lock taken together: the servers that a gateway serves, and what the user should know of them.
//!
//! Start with [`catalog`]. [`review`] prepares a server for the user's approval, and [`exfiltration_risk`] finds the
//! servers that could leak data when used together.

pub mod approval;
mod approved_profile;
pub mod catalog;
pub mod exfiltration_risk;
mod names;
pub mod review;
pub mod rule_offers;
mod standing_grant;

pub use standing_grant::StandingGrant;
