//! `toolweir token`.

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use toolweir_admin::Admin;
use toolweir_admin::config::select_servers;
use toolweir_inspect::hidden::visible;
use toolweir_oauth::delete_logins;
use toolweir_store::tokens::BearerToken;

use crate::Status;
use crate::terminal::out;

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Make a token for one more caller, and print it. It has its own answers, logins and record of what was read
    Add {
        /// What the questions and the log will call this caller
        name: String,
        /// A server that it may use [default: all]
        #[arg(long)]
        server: Vec<String>,
    },
    /// List the tokens, and the servers that each may use
    List,
    /// Give a token a new secret, and print it. Its answers, logins and servers' data stay
    Rotate { name: String },
    /// Delete a token and end its sessions. A later token of the same name inherits nothing
    Revoke { name: String },
}

/// The secret that takes the place of the default token's, if the user has set one.
pub fn token_from_environment() -> Option<String> {
    std::env::var("TOOLWEIR_TOKEN").ok().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty())
}

pub async fn run(Admin { places, store }: &Admin, action: Option<&TokenCommand>) -> Result<Status> {
    match action {
        None => {
            store.add_token(BearerToken::DEFAULT, &[]).await?;
            let stored = store.token(BearerToken::DEFAULT).await?.secret;
            out!("{}", token_from_environment().unwrap_or(stored));
        }
        Some(TokenCommand::Add { name, server }) => {
            select_servers(&places.catalog()?, server)?;
            let is_new = store.add_token(name, server).await?;
            ensure!(is_new, "there is a token `{name}` already. Revoke it, or choose another name");
            out!("{}", store.token(name).await?.secret);
        }
        Some(TokenCommand::List) => {
            for BearerToken { name, servers, .. } in store.tokens().await? {
                let servers = if servers.is_empty() { "all servers".into() } else { servers.join(", ") };
                out!("{}: {}", visible(&name), visible(&servers));
            }
        }
        Some(TokenCommand::Rotate { name }) => {
            store.rotate_token(name).await?;
            out!("{}", store.token(name).await?.secret);
        }
        Some(TokenCommand::Revoke { name }) => {
            let token = store.token(name).await?;
            store.revoke_token(&token).await?;
            delete_logins(&places.state, &token.principal).context("the token is revoked, but its logins remain")?;
            out!("Revoked. Requests with the token {} are refused from now on.", visible(name));
        }
    }
    Ok(Status::Fine)
}
