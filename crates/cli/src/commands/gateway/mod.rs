//! `gateway`: one shared endpoint for many users.

pub(crate) mod file;
mod reload;
mod replica;
mod rule;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use corral_gateway::{Gateway, Options};

use self::replica::ReplicaArgs;
use crate::cluster::ClusterArgs;
use crate::serving::{self, Stop, TimingArgs};

#[derive(Debug, clap::Args)]
// The index sees RBAC change, so polling is only for other authorizers.
#[command(mut_arg("recheck_interval", |arg| arg.default_value("60s")))]
pub(crate) struct Args {
    /// The address, certificate and rules; read again when it, or a file that it names, changes
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Check the configuration and the files that it names, and exit
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    timing: TimingArgs,
    #[command(flatten)]
    replica: ReplicaArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let mut stop = Stop::catch()?;
    let config = file::read(&args.config)?;
    if args.check {
        config.check_files()?;
        return Ok(ExitCode::SUCCESS);
    }
    serving::allow_many_connections();
    let options = Options {
        health_listen: args.timing.health_listen,
        timing: args.timing.timing(),
        replication: args.replica.replication(),
    };
    let gateway = tokio::select! {
        gateway = Gateway::start(args.cluster.load()?, config.clone(), options) => gateway?,
        () = stop.next() => return Ok(ExitCode::SUCCESS),
    };
    let (path, controls) = (args.config, gateway.controls());
    // Reading a file can block for long, on a network mount.
    std::thread::Builder::new().spawn(move || reload::follow(&path, config, &controls))?;
    let (drain, draining) = tokio::sync::oneshot::channel();
    let twice = async {
        stop.next().await;
        _ = drain.send(());
        stop.next().await;
    };
    tokio::select! {
        served = gateway.serve(async { _ = draining.await }) => served?,
        () = twice => {}
    }
    Ok(ExitCode::SUCCESS)
}
