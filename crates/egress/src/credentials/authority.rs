//! A certificate authority for one run of one server, so that its requests to a secret's hosts can be read.
//! Its key never leaves memory, and only that server is told to trust it.

use std::io;
use std::sync::Arc;

use base64::Engine;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;

pub struct CertificateAuthority(CertifiedIssuer<'static, KeyPair>);

impl CertificateAuthority {
    pub fn new() -> Result<Self, rcgen::Error> {
        let mut params = CertificateParams::default();
        // OpenSSL takes a leaf with its issuer's subject for a self-signed one.
        params.distinguished_name.push(DnType::CommonName, "Toolweir sandbox authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        CertifiedIssuer::self_signed(params, KeyPair::generate()?).map(Self)
    }

    /// The certificates of this authority and of the usual roots, as PEM. It has both, since most programs let such a file replace theirs.
    pub fn bundle(&self) -> String {
        let pem = |der: &[u8]| {
            let encoded = base64::engine::general_purpose::STANDARD.encode(der);
            let lines: Vec<_> = encoded.as_bytes().chunks(64).map(String::from_utf8_lossy).collect();
            format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
        };
        std::iter::once(self.0.der()).chain(toolweir_net::tls::ROOTS.iter()).map(|der| pem(der)).collect()
    }

    /// Issues a certificate for `host`, and returns the settings for serving TLS with it.
    pub fn serving(&self, host: &str) -> io::Result<Arc<ServerConfig>> {
        let issue = || {
            let (mut params, key) = (CertificateParams::new([host.to_owned()])?, KeyPair::generate()?);
            params.distinguished_name.push(DnType::CommonName, "Toolweir sandbox host");
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
            // Python's strict checking wants it.
            params.use_authority_key_identifier_extension = true;
            Ok::<_, rcgen::Error>((params.signed_by(&key, &self.0)?, key))
        };
        let (certificate, key) = issue().map_err(io::Error::other)?;
        toolweir_net::tls::serving(
            vec![certificate.der().clone()],
            PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
        )
    }
}
