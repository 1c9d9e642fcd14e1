//! `toolweir login`.

use anyhow::{Result, ensure};
use clap::Args;
use toolweir_admin::Admin;
use toolweir_admin::config::find_server;
use toolweir_gateway::survey_as;
use toolweir_inspect::hidden::{visible, visible_lines};
use toolweir_oauth::{Account, LoginOptions, TokenPlace, USUAL_REDIRECT, login};
use toolweir_paths::expand;
use toolweir_policy::config::{OauthConfig, ServerConfig};
use toolweir_policy::servers::catalog::ReviewStatus;
use toolweir_sandbox::LocalMachine;
use toolweir_secrets::{RemoteAddress, read_client_secret_blocking};
use toolweir_store::Principal;
use url::Url;

use crate::terminal::{bad, confirm, good, out};
use crate::{Status, desktop};

#[derive(Args)]
#[command(after_help = "\
Examples:
  toolweir login tracker
  toolweir login tracker --token robot
  TOOLWEIR_CLIENT_SECRET=… toolweir login tracker --client-id my-app --port 8765")]
pub struct Options {
    /// The name of a remote server in the config
    server: String,
    /// Sign in for this token of `toolweir serve` [default: for yourself]
    #[arg(long, value_name = "NAME")]
    token: Option<String>,
    /// A client that you registered with the issuer, or the address of a client metadata document
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// Ask for this scope, not for those that the server names
    #[arg(long)]
    scope: Vec<String>,
    /// The port in the redirect address, http://127.0.0.1:PORT/callback
    #[arg(long)]
    port: Option<u16>,
    /// The host in the redirect address
    #[arg(long, value_name = "HOST", value_parser = OauthConfig::REDIRECT_HOSTS)]
    redirect_host: Option<String>,
    /// Sign out: delete the saved login
    #[arg(long, conflicts_with_all = ["client_id", "scope", "port", "redirect_host"])]
    forget: bool,
    /// Try client credentials without asking, even if their settings are not approved yet
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(admin: &Admin, options: &Options) -> Result<Status> {
    let places = &admin.places;
    let catalog = places.catalog()?;
    let server = find_server(&catalog, &options.server)?;
    ensure!(
        server.settings.url.is_some(),
        "`{}` runs on this machine, so there is nothing to sign in to. Give it a token with `toolweir secret set`",
        server.name
    );
    let RemoteAddress { url, client_credentials, .. } = RemoteAddress::read_blocking(&server.settings)?;
    let principal = match &options.token {
        Some(token) => admin.principal_of(token).await?,
        None => Principal::Local,
    };
    let account = Account::of(places, &principal, server, &url).with_client_credentials(client_credentials);
    if options.forget {
        return forget(admin, &account, &url).await;
    }
    if server.settings.oauth.client_credentials && server.status != ReviewStatus::Approved && !options.yes {
        let issuer = visible(server.settings.oauth.issuer.as_deref().unwrap_or_default());
        let question = format!("These settings are not approved yet. Send the client's credentials to {issuer}?");
        ensure!(confirm(&question)?, "nothing was sent");
    }
    if let Some(outcome) = account.try_client_credentials().await {
        match &outcome {
            Ok(()) => {
                out!("{} The gateway gets its tokens by itself.", good("The issuer takes these client credentials."))
            }
            Err(error) => out!("{} {}", bad("No token:"), visible_lines(&format!("{error:#}"))),
        }
        return Ok(Status::failed_if(outcome.is_err()));
    }
    out!("Signing in to {}.", url.origin().ascii_serialization());
    // The server's refusal of this attempt says where to sign in, and for which scopes.
    survey_as(&principal, &LocalMachine::new(places.clone()), server).await;
    let login_options = login_options(options, &server.settings)?;
    let show = |address: &Url| {
        out!("Sign in with your browser. If it does not open by itself, go to:\n  {}", visible(address.as_str()));
        desktop::open(address.as_str());
        Ok(())
    };
    let outcome = login(&account, login_options, show).await;
    match &outcome {
        Ok(TokenPlace::Keyring) => out!("{} The tokens are in the keyring.", good("Signed in.")),
        Ok(TokenPlace::PrivateFile) => {
            out!("{} There is no keyring, so the tokens are in a file that only you can read.", good("Signed in."))
        }
        Err(error) => out!("{} {}", bad("Not signed in:"), visible_lines(&format!("{error:#}"))),
    }
    Ok(Status::failed_if(outcome.is_err()))
}

/// Each option outranks the server's `oauth` settings.
fn login_options(options: &Options, settings: &ServerConfig) -> Result<LoginOptions> {
    let oauth = &settings.oauth;
    let mut redirect = Url::parse(oauth.redirect.as_deref().unwrap_or(USUAL_REDIRECT))?;
    let port = options.port.or(redirect.port());
    let _ = redirect.set_port(None);
    if let Some(host) = &options.redirect_host {
        redirect.set_host(Some(host))?;
    }
    let client_secret = match std::env::var("TOOLWEIR_CLIENT_SECRET").ok().filter(|secret| !secret.is_empty()) {
        // The config's secret belongs to the config's client.
        None if options.client_id.is_none() || options.client_id == oauth.client_id => {
            read_client_secret_blocking(settings)?
        }
        given => given,
    };
    Ok(LoginOptions {
        client_id: options.client_id.clone().map(Ok).or_else(|| oauth.client_id.as_deref().map(expand)).transpose()?,
        client_secret,
        scopes: if options.scope.is_empty() { &oauth.scopes } else { &options.scope }.clone(),
        port,
        redirect: (oauth.redirect.is_some() || options.redirect_host.is_some()).then_some(redirect),
        settings: oauth.clone(),
    })
}

async fn forget(admin: &Admin, account: &Account, address: &Url) -> Result<Status> {
    let had_login = account.forget().await?;
    let sharers = sharers(admin, address).await?;
    if sharers.is_empty() {
        account.forget_shared_login().await?;
        out!("{}", if had_login { "Signed out. The tokens are deleted." } else { "There was no login to delete." });
        return Ok(Status::Fine);
    }
    out!("Signed out. Others still share an older login to this address. To delete that too, run:");
    for arguments in sharers {
        out!("  toolweir login {} --forget", visible(&arguments));
    }
    Ok(Status::Fine)
}

/// Who uses the login that `address` had before logins had owners, each as the arguments that name them to `login`.
async fn sharers(Admin { places, store }: &Admin, address: &Url) -> Result<Vec<String>> {
    let (catalog, tokens, mut sharers) = (places.catalog()?, store.tokens().await?, Vec::new());
    let remote = catalog.servers.values().filter(|server| server.settings.url.is_some());
    for server in
        remote.filter(|server| RemoteAddress::read_blocking(&server.settings).is_ok_and(|found| found.url == *address))
    {
        let shares = |principal| Account::of(places, principal, server, address).uses_shared_login();
        if shares(&Principal::Local)? {
            sharers.push(server.name.clone());
        }
        for token in tokens.iter().filter(|token| token.principal != Principal::Local && token.may_use(&server.name)) {
            if shares(&token.principal)? {
                sharers.push(format!("{} --token {}", server.name, token.name));
            }
        }
    }
    Ok(sharers)
}
