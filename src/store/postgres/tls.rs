//! `sslmode` and the certificate files, with libpq's meanings.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

#[derive(PartialEq, Eq)]
pub struct TlsSettings {
    pub mode: SslMode,
    /// The authorities to trust. Without any, the server's certificate is not checked.
    roots: Option<Roots>,
    checks_name: bool,
    /// This client's certificate and its key.
    identity: Option<(PathBuf, PathBuf)>,
}

#[derive(PartialEq, Eq)]
enum Roots {
    System,
    File(PathBuf),
}

impl TlsSettings {
    pub fn new(mut setting: impl FnMut(&str) -> Option<String>) -> Result<Self, String> {
        let roots = match setting("sslrootcert") {
            Some(name) if name == "system" => Some(Roots::System),
            named => named.map(PathBuf::from).or_else(|| usual_file("root.crt")).map(Roots::File),
        };
        let trusts_system = roots == Some(Roots::System);
        let named = setting("sslmode");
        let name = named.as_deref().unwrap_or(if trusts_system { "verify-full" } else { "prefer" });
        let mode = match name {
            _ if trusts_system && name != "verify-full" => {
                return Err("sslrootcert=system needs sslmode=verify-full".to_owned());
            }
            "disable" => SslMode::Disable,
            "allow" | "prefer" => SslMode::Prefer,
            "verify-ca" | "verify-full" if roots.is_none() => {
                return Err(format!(
                    "sslmode={name} needs sslrootcert: the file of the server's certificate \
                     authority, or `system`"
                ));
            }
            "require" | "verify-ca" | "verify-full" => SslMode::Require,
            _ => {
                let modes = "disable, allow, prefer, require, verify-ca or verify-full";
                return Err(format!("sslmode must be {modes}"));
            }
        };
        let mut file = |name, usual| setting(name).map(PathBuf::from).or_else(|| usual_file(usual));
        let identity = match (file("sslcert", "postgresql.crt"), file("sslkey", "postgresql.key")) {
            (Some(_), None) => return Err("sslcert needs sslkey".to_owned()),
            (certificate, key) => certificate.zip(key),
        };
        if mode == SslMode::Disable {
            return Ok(Self { mode, roots: None, checks_name: false, identity: None });
        }
        Ok(Self { mode, roots, checks_name: name == "verify-full", identity })
    }

    /// Reads the certificate files anew for each connection, so that a renewed certificate is used.
    pub fn connector(&self) -> Result<MakeRustlsConnect, String> {
        #[expect(deprecated, reason = "the other provider takes minutes to build from source")]
        let provider = Arc::new(crypto::ring::default_provider());
        let trusted = match &self.roots {
            None => None,
            Some(Roots::System) => Some(rustls_native_certs::load_native_certs().certs),
            Some(Roots::File(file)) => Some(certificates_in(file)?),
        };
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Verifier { trusted, checks_name: self.checks_name, algorithms };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match &self.identity {
            None => builder.with_no_client_auth(),
            Some((certificate, file)) => {
                let unusable =
                    |error: &dyn std::error::Error| format!("{}: {error}", file.display());
                let key = PrivateKeyDer::from_pem_file(file).map_err(|error| unusable(&error))?;
                let config = builder.with_client_auth_cert(certificates_in(certificate)?, key);
                config.map_err(|error| unusable(&error))?
            }
        };
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }
}

fn usual_file(name: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".postgresql").join(name)).filter(|file| file.exists())
}

fn certificates_in(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let read = CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    match read {
        Ok(certificates) if certificates.is_empty() => {
            Err(format!("{} holds no certificate in PEM", file.display()))
        }
        read => read.map_err(|error| format!("{}: {error}", file.display())),
    }
}

/// Checks a server's certificate only as far as `sslmode` asks. rustls's own verifier always checks
/// both the issuer and the name, which only `verify-full` wants.
#[derive(Debug)]
struct Verifier {
    trusted: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(trusted) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(certificate)?;
        // A self-signed certificate is trusted if it is listed itself. The usual check would refuse
        // it, because that check lets no authority's certificate be a server's.
        if !trusted.iter().any(|root| root.as_ref() == certificate.as_ref()) {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(trusted.iter().cloned());
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &roots,
                intermediates,
                now,
                algorithms,
            )?;
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
