//! `toolweir serve`.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use toolweir_engine::Engine;
use toolweir_gateway::{block_on, http};
use toolweir_net::server::{CONNECTIONS, HttpServer};
use toolweir_net::tls;
use toolweir_store::tokens::BearerToken;
use toolweir_store::{Places, claim_port};

use super::token::token_from_environment;
use crate::{Status, state};

#[derive(Args)]
#[command(after_help = "\
Examples:
  toolweir serve
  toolweir serve --listen 0.0.0.0:8443 --host gateway.example --tls-cert cert.pem --tls-key key.pem")]
pub struct Options {
    /// The address and port. For other machines to connect, it needs --tls-cert or --behind-proxy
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

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.replace("localhost:", "127.0.0.1:")
        .parse()
        .map_err(|_| "write an IP address and a port, such as 127.0.0.1:7463")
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
        ip.is_loopback() || token_from_environment().is_none_or(|token| token.len() >= 16),
        "TOOLWEIR_TOKEN could be guessed. Use 16 characters or more, or unset it"
    );
    let engine = Engine::open(places.clone(), state::store_for_server(&places.state))?;
    let files = getrlimit(Resource::Nofile);
    let wanted = files.maximum.unwrap_or(u64::MAX).min(2 * CONNECTIONS as u64);
    // A failure does no harm: with a lower limit, fewer connections are taken at once.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.current.map(|current| current.max(wanted)), ..files });
    block_on(async {
        if token_from_environment().is_none() {
            engine.store.add_token(BearerToken::DEFAULT, &[]).await?;
        }
        let listener = TcpListener::bind(options.listen)
            .await
            .with_context(|| format!("cannot listen on {}. Choose another address with --listen", options.listen))?;
        let address = listener.local_addr()?;
        let _claim = claim_port(&places.state, address.port())?;
        let own_name = (!ip.is_unspecified()).then(|| if ip.is_ipv6() { format!("[{ip}]") } else { ip.to_string() });
        let http_server = HttpServer { listener, tls, hosts: options.host.iter().cloned().chain(own_name).collect() };
        let ready = || eprintln!("Listening on {scheme}://{address}/mcp. `toolweir token` prints the bearer token.");
        http::serve(engine, http_server, token_from_environment(), ready).await?;
        Ok(Status::Fine)
    })?
}
