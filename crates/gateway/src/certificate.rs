//! Reading a client's certificate: out of an ingress's header, and for the user that it names.

use base64::prelude::{BASE64_STANDARD, Engine};
use corral_api::User;
use percent_encoding::percent_decode;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use yasna::tags::{TAG_IA5STRING, TAG_PRINTABLESTRING, TAG_TELETEXSTRING, TAG_UTF8STRING};
use yasna::{ASN1Result, BERReader, Tag};

const COMMON_NAME: [u64; 4] = [2, 5, 4, 3];
const ORGANIZATION: [u64; 4] = [2, 5, 4, 10];
const TEXT: [Tag; 4] = [
    TAG_UTF8STRING,
    TAG_PRINTABLESTRING,
    TAG_IA5STRING,
    TAG_TELETEXSTRING,
];

/// A chain as percent-encoded PEM, which nginx sends, or as base64 between commas, as Traefik does.
pub fn from_header(value: &[u8]) -> Result<Vec<CertificateDer<'static>>, &'static str> {
    let text = Vec::from_iter(percent_decode(value));
    let chain: Option<Vec<_>> = if text.starts_with(b"-----BEGIN") {
        CertificateDer::pem_slice_iter(&text)
            .map(Result::ok)
            .collect()
    } else {
        let parts = text
            .split(|byte| *byte == b',')
            .filter(|part| !part.is_empty());
        parts
            .map(|part| Some(BASE64_STANDARD.decode(part).ok()?.into()))
            .collect()
    };
    chain.ok_or("the ingress's header is neither PEM nor base64")
}

/// As for the API server, the common name is the user, and each organization a group.
pub fn subject(certificate: &CertificateDer<'_>) -> Result<User, &'static str> {
    const UNREADABLE: &str = "its subject cannot be read";
    let fields = elements(certificate).and_then(|all| elements(all.first()?));
    // Version, serial number, algorithm, issuer and validity come first.
    let name = fields.as_ref().and_then(|fields| fields.get(5));
    let mut user = User::default();
    let read = yasna::parse_der(name.ok_or(UNREADABLE)?, |name| {
        name.read_sequence_of(|set| set.read_set_of(|pair| attribute(pair, &mut user)))
    });
    read.map_err(|_| UNREADABLE)?;
    (!user.name.is_empty())
        .then_some(user)
        .ok_or("it has no common name")
}

fn elements(sequence: &[u8]) -> Option<Vec<Vec<u8>>> {
    yasna::parse_der(sequence, |all| {
        all.collect_sequence_of(|one| one.read_der())
    })
    .ok()
}

fn attribute(pair: BERReader, user: &mut User) -> ASN1Result<()> {
    pair.read_sequence(|pair| {
        let (kind, value) = (pair.next().read_oid()?, pair.next().read_tagged_der()?);
        let text = str::from_utf8(value.value())
            .ok()
            .filter(|_| TEXT.contains(&value.tag()));
        let text = text
            .map(String::from)
            .ok_or(yasna::ASN1Error::new(yasna::ASN1ErrorKind::Invalid));
        if kind.components()[..] == COMMON_NAME {
            user.name = text?;
        } else if kind.components()[..] == ORGANIZATION {
            user.groups.push(text?);
        }
        Ok(())
    })
}
