//! A certificate authority for the lab's servers and certificate users.

use std::path::PathBuf;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyUsagePurpose,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::scratch::{scratch_file, unique};

/// Signs certificates.
pub struct Authority(CertifiedIssuer<'static, rcgen::KeyPair>);

/// A certificate and its key, in PEM.
#[derive(Clone, Debug)]
pub struct KeyPair {
    /// The certificate.
    pub certificate: String,
    /// Its private key.
    pub key: String,
}

impl KeyPair {
    /// Writes the certificate and the key to new files.
    pub fn files(&self) -> (PathBuf, PathBuf) {
        (
            scratch_file("tls.crt", &self.certificate),
            scratch_file("tls.key", &self.key),
        )
    }

    /// The chain and the key, as rustls takes them.
    pub fn der(&self) -> (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) {
        let certificate = CertificateDer::from_pem_slice(self.certificate.as_bytes());
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes());
        (
            vec![certificate.expect("a certificate")],
            key.expect("a key"),
        )
    }
}

impl Authority {
    /// An authority that nothing trusts yet.
    pub fn generate() -> Self {
        let mut params = subject(&unique("lab-ca"), None, &[]);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Self(CertifiedIssuer::self_signed(params, new_key()).expect("sign a certificate"))
    }

    /// Its own certificate, in PEM.
    pub fn certificate(&self) -> String {
        self.0.pem()
    }

    /// A server certificate for these host names and addresses.
    pub fn server(&self, hosts: &[&str]) -> KeyPair {
        let params = subject("lab-server", None, hosts);
        self.sign(params, ExtendedKeyUsagePurpose::ServerAuth)
    }

    /// A client certificate for `user`, in `group`.
    pub fn client(&self, user: &str, group: Option<&str>) -> KeyPair {
        let params = subject(user, group, &[]);
        self.sign(params, ExtendedKeyUsagePurpose::ClientAuth)
    }

    /// A client certificate for `user` that ran out long ago.
    pub fn expired_client(&self, user: &str) -> KeyPair {
        let mut params = subject(user, None, &[]);
        params.not_after = rcgen::date_time_ymd(2001, 1, 1);
        self.sign(params, ExtendedKeyUsagePurpose::ClientAuth)
    }

    fn sign(&self, mut params: CertificateParams, usage: ExtendedKeyUsagePurpose) -> KeyPair {
        params.extended_key_usages = vec![usage];
        params.use_authority_key_identifier_extension = true;
        let key = new_key();
        let certificate = params.signed_by(&key, &self.0).expect("sign a certificate");
        KeyPair {
            certificate: certificate.pem(),
            key: key.serialize_pem(),
        }
    }
}

pub(crate) fn new_key() -> rcgen::KeyPair {
    rcgen::KeyPair::generate().expect("generate a key")
}

fn subject(name: &str, group: Option<&str>, hosts: &[&str]) -> CertificateParams {
    let hosts: Vec<String> = hosts.iter().map(|host| host.to_string()).collect();
    let mut params = CertificateParams::new(hosts).expect("valid host names");
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    if let Some(group) = group {
        let subject = &mut params.distinguished_name;
        subject.push(DnType::OrganizationName, group);
    }
    params
}
