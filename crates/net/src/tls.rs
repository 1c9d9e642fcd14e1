//! TLS. Servers are verified against the system's roots or those that `SSL_CERT_FILE` and `SSL_CERT_DIR` name.

use std::io;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::Acceptor;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

/// The certificate authorities that this machine trusts.
pub static ROOTS: LazyLock<Vec<CertificateDer<'static>>> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

static CONNECTOR: LazyLock<TlsConnector> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(ROOTS.iter().cloned());
    let mut config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .expect("ring has the default versions")
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Arc::new(config).into()
});

/// Starts TLS on a connection to `host`, and verifies its certificate.
pub async fn connect<S: AsyncRead + AsyncWrite + Unpin>(host: &str, stream: S) -> io::Result<TlsStream<S>> {
    CONNECTOR.connect(ServerName::try_from(host.to_owned()).map_err(io::Error::other)?, stream).await
}

/// The settings for serving TLS with this certificate chain and key.
pub fn serving(chain: Vec<CertificateDer<'static>>, key: PrivateKeyDer<'static>) -> io::Result<Arc<ServerConfig>> {
    let builder = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?;
    let mut config = builder.with_no_client_auth().with_single_cert(chain, key).map_err(io::Error::other)?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(config.into())
}

/// The same as [`serving`], from two PEM files.
pub fn serving_files(chain: &Path, key: &Path) -> io::Result<Arc<ServerConfig>> {
    let chain = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect).map_err(io::Error::other)?;
    serving(chain, PrivateKeyDer::from_pem_file(key).map_err(io::Error::other)?)
}

#[expect(deprecated, reason = "it lacks post-quantum key exchange, but the alternative needs a far larger C build")]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// Reads a TLS client's first message, and returns the host that it names. `early` holds what has been read of it
/// already, and every further byte is added, so that the caller can pass the message on.
pub async fn server_name(stream: &mut (impl AsyncRead + Unpin), early: &mut Vec<u8>) -> io::Result<Option<String>> {
    let (mut acceptor, mut fed) = (Acceptor::default(), 0);
    loop {
        while fed < early.len() {
            fed += acceptor.read_tls(&mut &early[fed..])?;
            if let Some(accepted) = acceptor.accept().map_err(|(error, _)| io::Error::other(error))? {
                return Ok(accepted.client_hello().server_name().map(|name| name.trim_end_matches('.').into()));
            }
        }
        if early.len() > 1 << 16 || stream.read_buf(early).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
}
