//! The gateway's own certificate, and whom the certificates of others prove.
//!
//! The handshake only proves that a client holds the certificate that it shows. Each request
//! checks that certificate, so an expiry or a new authority counts on open connections too.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use corral_api::{Status, User};
use corral_upstream::crypto_provider;
use http::HeaderMap;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    DigitallySignedStruct, DistinguishedName, RootCertStore, ServerConfig, SignatureScheme,
};
use tokio_rustls::TlsAcceptor;

use crate::{Config, Ingress, certificate};

/// A certificate or key that cannot be used. It never quotes the file.
#[derive(Debug, thiserror::Error)]
#[error("cannot use {}: {cause}", path.display())]
pub struct TrustError {
    path: PathBuf,
    cause: String,
}

fn fault<E: ToString>(path: &Path) -> impl Fn(E) -> TrustError {
    move |cause| TrustError {
        path: path.to_owned(),
        cause: cause.to_string(),
    }
}

type Verifier = Arc<dyn ClientCertVerifier>;

pub(crate) struct Trust {
    pub(crate) acceptor: TlsAcceptor,
    users: Option<Verifier>,
    ingress: Option<(Ingress, Verifier)>,
}

impl Trust {
    pub(crate) fn load(config: &Config) -> Result<Self, TrustError> {
        let clients = config.client_certificates.as_ref();
        let users = clients.map(|c| verifier(&c.ca_file)).transpose()?;
        let ingress = clients.and_then(|clients| clients.ingress.clone());
        let ingress = ingress
            .map(|i| verifier(&i.ca_file).map(|v| (i, v)))
            .transpose()?;
        let (chain, path) = (certificates(&config.cert_file)?, &config.key_file);
        let key = PrivateKeyDer::from_pem_slice(&read(path)?)
            .map_err(|_| fault(path)("it holds no unencrypted private key in PEM"))?;
        let builder = ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .map_err(fault(path))?;
        let builder = match &users {
            Some(users) => {
                let authorities = [users].into_iter().chain(ingress.as_ref().map(|i| &i.1));
                let hints = authorities.flat_map(|v| v.root_hint_subjects().to_vec());
                builder
                    .with_client_cert_verifier(Arc::new(Deferred(users.clone(), hints.collect())))
            }
            None => builder.with_no_client_auth(),
        };
        let mut server = builder.with_single_cert(chain, key).map_err(|cause| {
            fault(path)(format!(
                "it is not the key of {} ({cause})",
                config.cert_file.display()
            ))
        })?;
        server.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Self {
            acceptor: Arc::new(server).into(),
            users,
            ingress,
        })
    }

    /// The user whom a connection's `chain` proves. An ingress is never a user itself.
    pub(crate) fn vouch(
        &self,
        chain: &[CertificateDer<'static>],
        headers: &mut HeaderMap,
    ) -> Result<Option<User>, Status> {
        let Some(users) = &self.users else {
            return Ok(None);
        };
        let Some((ingress, verifier)) = &self.ingress else {
            return holder(users, chain);
        };
        let passed = Vec::from_iter(headers.get_all(&ingress.header).iter().cloned());
        headers.remove(&ingress.header);
        let peer = holder(verifier, chain).ok().flatten();
        if !peer.is_some_and(|peer| ingress.names.contains(&peer.name)) {
            return holder(users, chain);
        }
        match &passed[..] {
            [] => Ok(None),
            [one] => holder(
                users,
                &certificate::from_header(one.as_bytes()).map_err(refusal)?,
            ),
            _ => Err(refusal("the ingress sent more than one")),
        }
    }
}

fn holder(verifier: &Verifier, chain: &[CertificateDer<'static>]) -> Result<Option<User>, Status> {
    let Some((leaf, rest)) = chain.split_first() else {
        return Ok(None);
    };
    (verifier.verify_client_cert(leaf, rest, UnixTime::now())).map_err(refusal)?;
    certificate::subject(leaf).map(Some).map_err(refusal)
}

fn refusal(cause: impl std::fmt::Display) -> Status {
    Status::new(
        401,
        format!("Unauthorized: the client certificate is not accepted: {cause}"),
    )
}

fn read(path: &Path) -> Result<Vec<u8>, TrustError> {
    let bytes = std::fs::read(path).map_err(fault(path))?;
    Ok(bytes
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(&bytes)
        .to_vec())
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TrustError> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(path)?).collect();
    (all.ok().filter(|all| !all.is_empty()))
        .ok_or_else(|| fault(path)("it holds no whole certificates in PEM"))
}

fn verifier(path: &Path) -> Result<Verifier, TrustError> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(path)? {
        roots.add(certificate).map_err(fault(path))?;
    }
    let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), crypto_provider());
    builder.build().map_err(fault(path))
}

/// Asks for a certificate, and checks only that the client holds its key.
#[derive(Debug)]
struct Deferred(Verifier, Vec<DistinguishedName>);

impl ClientCertVerifier for Deferred {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.1
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
