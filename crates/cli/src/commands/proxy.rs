//! `proxy`: the long-lived proxy, which is also the sidecar.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use corral_proxy::{AccountDirs, Credentials, Settings};

use crate::serving::{self, ServingArgs, Stop};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Where to write the kubeconfig, and keep the CA, the token and the port across restarts
    #[arg(long, value_name = "DIR")]
    state_dir: PathBuf,
    /// The address to serve on [default: 127.0.0.1, on the last port used or a free one]
    #[arg(long, value_name = "ADDR", value_parser = serving::address)]
    listen: Option<SocketAddr>,
    /// Whose credentials go to the API server
    #[arg(long, value_name = "WHOSE", default_value = "own")]
    credentials: Whose,
    /// One more name or address for the listener's certificate; repeatable
    #[arg(long, value_name = "NAME", value_parser = tls_name)]
    tls_name: Vec<String>,
    /// In a sidecar: fill this folder with the ca.crt, namespace and token for the other containers
    #[arg(long, value_name = "DIR", requires = "service_account_source")]
    service_account_dir: Option<PathBuf>,
    /// In a sidecar: where the pod's real service account is mounted
    #[arg(long, value_name = "DIR", requires = "service_account_dir")]
    service_account_source: Option<PathBuf>,
    #[command(flatten)]
    serving: ServingArgs,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Whose {
    /// The kubeconfig's, for callers who hold the token in DIR/kubeconfig
    Own,
    /// Each caller's own token
    Caller,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let mut stop = Stop::catch()?;
    serving::allow_many_connections();
    let starting = args
        .serving
        .start(args.state_dir.clone(), |settings| args.adjust(settings));
    let proxy = tokio::select! {
        proxy = starting => proxy?,
        () = stop.next() => return Ok(ExitCode::SUCCESS),
    };
    stop.next().await;
    tokio::select! {
        () = proxy.drain() => {}
        () = stop.next() => {}
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn adjust(&self, settings: &mut Settings) {
        settings.listen = self.listen.unwrap_or(settings.listen);
        settings.tls_names = self.tls_name.clone();
        settings.credentials = match self.credentials {
            Whose::Own => Credentials::Own,
            Whose::Caller => Credentials::Caller,
        };
        let dirs = (self.service_account_dir.clone()).zip(self.service_account_source.clone());
        settings.account = dirs.map(|(out, source)| AccountDirs { out, source });
    }
}

fn tls_name(text: &str) -> Result<String, &'static str> {
    let is_label = |label: &str| {
        !label.is_empty()
            && label
                .bytes()
                .all(|b| b.is_ascii_alphanumeric() || b == b'-')
    };
    let is_name = text.trim_start_matches("*.").split('.').all(is_label);
    (is_name || text.parse::<std::net::IpAddr>().is_ok())
        .then(|| text.to_owned())
        .ok_or("expected a DNS name or an IP address, with no port")
}
