//! `toolweir serve` and `toolweir token`.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use toolweir_engine::Engine;
use toolweir_gateway::{block_on, http};
use toolweir_inspect::hidden::visible;
use toolweir_net::server::{CONNECTIONS, Site};
use toolweir_net::tls;
use toolweir_oauth::delete_logins;
use toolweir_store::tokens::Token;
use toolweir_store::{Places, Principal, State, claim_port};

use super::stdio;
use crate::Status;
use crate::terminal::out;

#[derive(Args)]
#[command(after_help = "\
Examples:
  toolweir serve
  toolweir serve --listen 0.0.0.0:8443 --host engine.example --tls-cert cert.pem --tls-key key.pem")]
pub struct Options {
    /// The address and port. Beyond loopback it needs TLS or --behind-proxy
    #[arg(long, default_value = "127.0.0.1:7463", value_name = "ADDR", value_parser = address)]
    listen: SocketAddr,
    /// A name that clients know this gateway by, beside localhost
    #[arg(long, value_name = "NAME")]
    host: Vec<String>,
    /// The certificate chain, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// A proxy in front does the TLS
    #[arg(long)]
    behind_proxy: bool,
}

#[derive(Subcommand)]
pub enum TokenAction {
    /// Make a token with a context, answers and logins of its own, and print it
    Add {
        name: String,
        /// A server that it may use [default: all]
        #[arg(long)]
        server: Vec<String>,
    },
    /// List the tokens' names
    List,
    /// Give a token a new secret, and print it. Its answers, logins and servers' data stay
    Rotate { name: String },
    /// End a token and its sessions. A later token of the same name inherits nothing
    Revoke { name: String },
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.replace("localhost:", "127.0.0.1:")
        .parse()
        .map_err(|_| "write an IP address and a port, such as 127.0.0.1:7463")
}

fn own_token() -> Option<String> {
    std::env::var("TOOLWEIR_TOKEN").ok().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty())
}

pub fn run(places: &Places, options: &Options) -> Result<Status> {
    let files = options.tls_cert.as_deref().zip(options.tls_key.as_deref());
    let tls = files
        .map(|(chain, key)| tls::serving_files(chain, key).context("cannot use the certificate and its key"))
        .transpose()?;
    let (ip, scheme) = (options.listen.ip(), if tls.is_some() { "https" } else { "http" });
    ensure!(
        ip.is_loopback() || tls.is_some() || options.behind_proxy,
        "other machines could read the token on its way to {ip}. Give --tls-cert and --tls-key, or --behind-proxy"
    );
    ensure!(
        ip.is_loopback() || own_token().is_none_or(|token| token.len() >= 16),
        "TOOLWEIR_TOKEN could be guessed. Use 16 characters or more, or unset it"
    );
    let engine = Engine::open(places.clone())?;
    if own_token().is_none() {
        State::open(&places.state)?.add_token(Token::DEFAULT, &[])?;
    }
    let files = getrlimit(Resource::Nofile);
    let wanted = files.maximum.unwrap_or(u64::MAX).min(2 * CONNECTIONS as u64);
    // With a lower limit, fewer connections are taken at once.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.current.map(|current| current.max(wanted)), ..files });
    block_on(async {
        let listener = TcpListener::bind(options.listen)
            .await
            .with_context(|| format!("cannot listen on {}. Choose another address with --listen", options.listen))?;
        let address = listener.local_addr()?;
        let _claim = claim_port(&places.state, address.port())?;
        let own_name = (!ip.is_unspecified()).then(|| if ip.is_ipv6() { format!("[{ip}]") } else { ip.to_string() });
        let site = Site { listener, tls, hosts: options.host.iter().cloned().chain(own_name).collect() };
        let ready = || eprintln!("Listening on {scheme}://{address}/mcp. `toolweir token` prints the bearer token.");
        http::serve(engine, site, own_token(), ready).await?;
        Ok(Status::Fine)
    })?
}

/// The principal that a `--token` option names. The default token need not have been made.
pub fn principal_of(state: &State, name: &str) -> Result<Principal> {
    Ok(if name == Token::DEFAULT { Principal::Local } else { state.token(name)?.principal })
}

pub fn token(places: &Places, action: Option<&TokenAction>) -> Result<Status> {
    let state = State::open(&places.state)?;
    let secret_of = |name: &str| state.token(name).map(|token| token.secret);
    match action {
        None => {
            state.add_token(Token::DEFAULT, &[])?;
            out!("{}", own_token().map_or_else(|| secret_of(Token::DEFAULT), Ok)?);
        }
        Some(TokenAction::Add { name, server }) => {
            stdio::chosen(&places.catalog()?, server)?;
            ensure!(
                state.add_token(name, server)?,
                "there is a token `{name}` already. Revoke it, or choose another name"
            );
            out!("{}", secret_of(name)?);
        }
        Some(TokenAction::List) => {
            for Token { name, servers, .. } in state.tokens()? {
                out!(
                    "{}",
                    visible(&format!(
                        "{name}: {}",
                        if servers.is_empty() { "all servers".into() } else { servers.join(", ") }
                    ))
                );
            }
        }
        Some(TokenAction::Rotate { name }) => {
            state.rotate_token(name)?;
            out!("{}", secret_of(name)?);
        }
        Some(TokenAction::Revoke { name }) => {
            let token = state.token(name)?;
            state.revoke_token(&token)?;
            delete_logins(&places.state, &token.principal).context("the token is revoked, but its logins remain")?;
            out!("Revoked.");
        }
    }
    Ok(Status::Fine)
}
