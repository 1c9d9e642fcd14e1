//! `toolweir login`.

use anyhow::{Result, ensure};
use clap::Args;
use toolweir_gateway::{block_on, survey};
use toolweir_inspect::hidden::{visible, visible_lines};
use toolweir_oauth::{Account, Wishes, login};
use toolweir_sandbox::{Host, secrets};
use toolweir_store::Places;

use crate::terminal::{bad, good, out};
use crate::{Status, browser, run};

#[derive(Args)]
#[command(after_help = "\
Examples:
  toolweir login tracker
  TOOLWEIR_CLIENT_SECRET=… toolweir login tracker --client-id my-app --port 8765")]
pub struct Options {
    /// A server that has a `url`
    server: String,
    /// A client that you registered with the issuer, or the address of a client metadata document
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// Ask for this scope, not for those that the server names
    #[arg(long)]
    scope: Vec<String>,
    /// The port in the redirect address, http://127.0.0.1:PORT/callback
    #[arg(long)]
    port: Option<u16>,
    /// Delete the tokens
    #[arg(long, conflicts_with_all = ["client_id", "scope", "port"])]
    forget: bool,
}

pub fn run(places: &Places, options: &Options) -> Result<Status> {
    let catalog = places.catalog()?;
    let server = run::chosen(&catalog, std::slice::from_ref(&options.server))?[0];
    ensure!(
        server.settings.url.is_some(),
        "`{}` is a local server, which takes its credentials from `secrets`",
        server.name
    );
    let url = secrets::address(&server.settings)?.url;
    let account = Account::of(&places.state, &url);
    block_on(async {
        if options.forget {
            out!("{}", if account.forget().await? { "The tokens are deleted." } else { "There was no login." });
            return Ok(Status::Fine);
        }
        out!("Signing in to {}.", url.origin().ascii_serialization());
        // Its refusal says where to sign in, and for what.
        survey(&Host::new(places.clone()), server).await;
        let client_secret = std::env::var("TOOLWEIR_CLIENT_SECRET").ok().filter(|secret| !secret.is_empty());
        let wishes = Wishes {
            client_id: options.client_id.clone(),
            client_secret,
            scopes: options.scope.clone(),
            port: options.port,
        };
        let show = |address: &url::Url| {
            out!("Open this address, if your browser does not:\n  {}", visible(address.as_str()));
            browser::open(address.as_str());
            Ok(())
        };
        let outcome = login(&account, wishes, show).await;
        match &outcome {
            Ok(true) => out!("{} The tokens are in the keyring.", good("Signed in.")),
            Ok(false) => {
                out!("{} There is no keyring, so the tokens are in a file that only you can read.", good("Signed in."))
            }
            Err(error) => out!("{} {}", bad("Not signed in:"), visible_lines(&format!("{error:#}"))),
        }
        Ok(Status::failed_if(outcome.is_err()))
    })?
}
