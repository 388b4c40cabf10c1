//! `kubeconfig`: a kubeconfig that leads to the gateway. The file is private from its first byte,
//! appears whole or not at all, and replaces another only if asked. No message holds a credential.

mod user;

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use corral_manifest::yaml;
use corral_upstream::ContextNames;
use serde_json::{Value, json};

use self::user::{User, UserArgs};
use crate::{stderr, stdout};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The gateway's address, such as https://gateway.example.com:9001
    #[arg(long, value_name = "URL", value_parser = server)]
    server: String,
    /// The CA of the gateway's certificate, in PEM [default: the client's system roots]
    #[arg(long, value_name = "FILE")]
    certificate_authority: Option<PathBuf>,
    /// The name in the gateway's certificate, if it is not the URL's host
    #[arg(long, value_name = "NAME")]
    tls_server_name: Option<String>,
    /// The context's namespace [default: the service account's, or the current context's]
    #[arg(long, short = 'n', value_name = "NAME")]
    namespace: Option<String>,
    /// What to call the cluster, the user and the context [default: the current context's names if its user is copied, else kube-corral]
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// The file to write, with mode 0600, or - for standard output
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    user: UserArgs,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let cluster = args.cluster()?;
    let user = args.user.resolve().await?;
    let text = yaml::to_string(&args.document(cluster, &user));
    let place = if args.out.as_os_str() == "-" {
        stdout::manifests(&text)?;
        "a kubeconfig".into()
    } else {
        let place = args.out.display().to_string();
        save(&args.out, &text, args.force).with_context(|| format!("cannot write {place}"))?;
        place
    };
    let summary = format!("Wrote {place}, which holds {}.", user.description);
    stderr::say(&summary);
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn cluster(&self) -> Result<Value> {
        let mut cluster = json!({"server": self.server});
        if let Some(path) = &self.certificate_authority {
            let pem = authority(path).with_context(|| format!("cannot use {}", path.display()))?;
            cluster["certificate-authority-data"] = BASE64_STANDARD.encode(pem).into();
        }
        if let Some(name) = &self.tls_server_name {
            cluster["tls-server-name"] = name.as_str().into();
        }
        Ok(cluster)
    }

    fn document(&self, cluster: Value, user: &User) -> Value {
        let chosen = self.name.as_deref().map(ContextNames::all);
        let names = chosen.as_ref().unwrap_or(&user.names);
        let namespace = self.namespace.as_deref().or(user.namespace.as_deref());
        names.kubeconfig(&cluster, &user.entry, namespace)
    }
}

/// Only the certificates in the file, so that a key kept beside them is not handed to a tenant.
fn authority(path: &Path) -> Result<String> {
    use rustls::pki_types::{CertificateDer, pem::PemObject};

    let bytes = std::fs::read(path)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let mut pem = String::new();
    for certificate in CertificateDer::pem_slice_iter(text.as_bytes()) {
        let sound = |der: &CertificateDer| rustls::RootCertStore::empty().add(der.clone()).is_ok();
        let der = certificate.ok().filter(sound);
        pem += "-----BEGIN CERTIFICATE-----\n";
        for line in der.context("a certificate in it is damaged")?.chunks(48) {
            pem += &(BASE64_STANDARD.encode(line) + "\n");
        }
        pem += "-----END CERTIFICATE-----\n";
    }
    ensure!(
        !pem.is_empty(),
        "it holds no certificate in PEM; give the ca.crt of the gateway's certificate"
    );
    Ok(pem)
}

fn save(path: &Path, text: &str, replace: bool) -> Result<()> {
    let target = std::path::absolute(path)?;
    // A rename would put a file in the place of a link, a pipe or a device.
    if let Ok(existing) = target.symlink_metadata() {
        ensure!(
            existing.is_file(),
            "it is not a plain file; give --out the path of one, or -"
        );
    }
    let mut file = tempfile::NamedTempFile::new_in(target.parent().unwrap_or(&target))?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    let saved = match replace {
        true => file.persist(&target),
        false => file.persist_noclobber(&target),
    };
    match saved.map_err(|failure| failure.error) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("it exists; give --force to replace it, or another --out")
        }
        saved => Ok(saved.map(drop)?),
    }
}

fn server(text: &str) -> Result<String, &'static str> {
    let uri = text.parse::<http::Uri>().ok();
    let plain = |uri: &http::Uri| {
        let host = uri.host().unwrap_or_default();
        uri.scheme_str() == Some("https") && !host.is_empty() && !text.contains(['@', '?', '#'])
    };
    (uri.filter(plain).map(|_| text.trim_end_matches('/').into()))
        .ok_or("expected a URL such as https://gateway.example.com:9001")
}
