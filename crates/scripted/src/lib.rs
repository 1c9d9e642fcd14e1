//! A small blocking MCP client and server. They share no code with the gateway, so they can judge it.
#![forbid(unsafe_code)]

mod client;
mod server;

pub use client::{Client, MODERN, text_of};
pub use server::{respond, serve, text_result, tool};
