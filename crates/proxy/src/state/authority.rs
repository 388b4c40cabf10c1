//! The proxy's certificate authority, and the listener's certificate, which is new at each start.
//! Both carry the key identifiers and usages that OpenSSL's strict mode asks for.

use std::net::IpAddr;
use std::sync::Arc;

use corral_upstream::{BoxError, crypto_provider};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::{Deserialize, Serialize};
use tokio_rustls::TlsAcceptor;

/// Both in PEM.
#[derive(Serialize, Deserialize)]
pub(super) struct Authority {
    pub(super) certificate: String,
    key: String,
}

impl Authority {
    pub(super) fn generate() -> Result<Self, BoxError> {
        let key = KeyPair::generate()?;
        Ok(Self {
            certificate: parameters().self_signed(&key)?.pem(),
            key: key.serialize_pem(),
        })
    }

    /// Whether the certificate and the key can be read, and belong together.
    pub(super) fn is_sound(&self) -> bool {
        let certificate = CertificateDer::from_pem_slice(self.certificate.as_bytes());
        (certificate.ok().zip(KeyPair::from_pem(&self.key).ok())).is_some_and(|(der, key)| {
            let public = key.public_key_raw();
            der.windows(public.len()).any(|window| window == public)
        })
    }

    pub(super) fn acceptor(
        &self,
        address: IpAddr,
        names: &[String],
    ) -> Result<TlsAcceptor, BoxError> {
        let mut names = names.to_vec();
        names.extend(["localhost", "127.0.0.1", "::1"].map(String::from));
        names.extend((!address.is_unspecified()).then(|| address.to_string()));
        names.sort();
        names.dedup();
        let mut leaf = CertificateParams::new(names)?;
        leaf.distinguished_name
            .push(DnType::CommonName, "kube-corral");
        leaf.is_ca = IsCa::ExplicitNoCa;
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let issuer = Issuer::new(parameters(), KeyPair::from_pem(&self.key)?);
        let chain = vec![leaf.signed_by(&key, &issuer)?.der().clone()];
        let mut config = ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }
}

/// Part of the state's format: a stored authority signs under this name.
fn parameters() -> CertificateParams {
    let mut authority = CertificateParams::default();
    authority
        .distinguished_name
        .push(DnType::CommonName, "kube-corral CA");
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    authority
}
