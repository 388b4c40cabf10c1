//! A request that is passed through, beside `kubectl proxy` and a relay that reads nothing, and the
//! time to a first answer.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use corral_api::Encoding;
use corral_testkit::{Client, Endpoint, Process, Tool, free_port, scratch_dir, tool};

use super::cluster::{CONFIG_MAPS, Cluster, OBJECTS, within};
use super::lists::{Lister, agreed};
use super::replay::Server;
use super::samples::{Sample, Spread, interleave, short, timed};
use super::table;
use super::usage::{Memory, Meter};

/// The requests in one round. Reading the meters takes longer than one of them.
const BATCH: usize = 50;
const START_POLL: Duration = Duration::from_micros(250);

pub(super) fn report(cluster: &Cluster) -> Result<()> {
    pass_through(cluster)?;
    table::comparisons("Start to first answer", "A new connection and a fan-out");
    [10, 100]
        .into_iter()
        .try_for_each(|count| start(cluster, count))
}

fn pass_through(cluster: &Cluster) -> Result<()> {
    let sidecar = cluster.sidecar(10, &[]);
    let (kubectl, plain) = kubectl_proxy(&cluster.tenant.client);
    let (direct, ours) = (cluster.tenant.client.http2(), sidecar.client.http2());
    let relay = Server::relay(cluster.tenant.client.endpoint.clone())?;
    let relayed = cluster.tenant.client.at(&relay.endpoint).http2();
    let path = within(CONFIG_MAPS, &cluster.namespaces[0]) + "/object-0";
    let expected = direct.get(&path).body;
    // In microseconds a request.
    let batch = |client: &Client, between: &Meter| {
        let gets = || {
            Ok(Vec::from_iter(
                (0..BATCH).map(|_| timed(|| client.get(&path).body)),
            ))
        };
        let (sample, gets) = Sample::of(between, &cluster.server, gets)?;
        ensure!(
            gets.iter().all(|(_, body)| *body == expected),
            "the object differs"
        );
        let [cpu, server] = [sample.cpu, sample.server].map(|all| all * 1000.0 / BATCH as f64);
        let time = Spread::of(gets, |(time, _)| time * 1000.0).median();
        Ok(Sample { time, cpu, server })
    };
    let [direct, theirs, ours, relayed] = interleave(
        2,
        cluster.effort.rounds(60),
        [
            &mut || batch(&direct, &Meter::NOTHING),
            &mut || batch(&plain, &Meter::process(kubectl.id())),
            &mut || batch(&ours, &sidecar.meter),
            &mut || batch(&relayed, &relay.meter),
        ],
    )?;
    let base = Spread::of(&direct, |sample| sample.time);
    table::heading(&[
        &format!("Pass-through GET; directly {base} µs"),
        "kubectl proxy",
        "kube-corral",
        "Ratio",
        "A plain TLS relay",
    ]);
    let print = |label: &str, figure: fn((&Sample, &Sample)) -> f64| {
        let spread = |rounds: &Vec<Sample>| Spread::of(rounds.iter().zip(&direct), figure);
        let both = [&theirs, &ours].map(spread);
        table::row(&[
            label,
            &both[0].to_string(),
            &both[1].to_string(),
            &table::ratio(&both),
            &spread(&relayed).to_string(),
        ]);
    };
    print("Added latency, µs", |(round, direct)| {
        round.time - direct.time
    });
    print("CPU a request, µs", |(round, _)| round.cpu);
    print("Server CPU a request, µs", |(round, _)| round.server);
    let [theirs, ours] =
        [Memory::of(kubectl.id())?, sidecar.memory()?].map(|memory| memory.resident);
    table::row(&[
        "Resident, MiB",
        &short(theirs),
        &short(ours),
        &format!("{:.2}×", ours / theirs),
        "",
    ]);
    Ok(())
}

fn kubectl_proxy(upstream: &Client) -> (Process, Client) {
    let port = free_port();
    let mut command = upstream.command(tool(Tool::Kubectl));
    let mut kubectl =
        Process::spawn(command.args(["proxy", "--address=127.0.0.1", &format!("--port={port}")]));
    kubectl.until_prints("Starting to serve");
    (kubectl, Client::plain(&format!("127.0.0.1:{port}")))
}

/// From starting a proxy with an empty state folder, to the end of its first merged list.
fn start(cluster: &Cluster, count: usize) -> Result<()> {
    let (tenant, scope) = (&cluster.tenant.client, &cluster.namespaces[..count]);
    let mut direct = || {
        let (sample, (lister, bodies)) = Sample::of(&Meter::NOTHING, &cluster.server, || {
            let lister = Lister::new(tenant, Meter::NOTHING, Encoding::Json)?;
            lister.fan_out(scope).map(|bodies| (lister, bodies))
        })?;
        Ok((sample, lister.contents(bodies)?))
    };
    let mut ours = || {
        let (mut command, state) = (tenant.command(cluster.binary), scratch_dir().join("state"));
        command
            .args(["proxy", "--namespaces", &scope.join(","), "--state-dir"])
            .arg(&state);
        let (mut sample, (proxy, lister, bodies)) =
            Sample::of(&Meter::NOTHING, &cluster.server, || {
                let mut proxy = Process::spawn(&command);
                while !state.join("kubeconfig").exists() {
                    ensure!(proxy.is_running(), "the proxy ended: {}", proxy.stderr());
                    std::thread::sleep(START_POLL);
                }
                let kubeconfig = std::fs::read_to_string(state.join("kubeconfig"))?;
                let (endpoint, credential) =
                    Endpoint::from_kubeconfig(&kubeconfig).context("a bad kubeconfig")?;
                let lister = Lister::new(
                    &Client::new(endpoint, credential),
                    Meter::NOTHING,
                    Encoding::Json,
                )?;
                lister
                    .list(CONFIG_MAPS)
                    .map(|bodies| (proxy, lister, bodies))
            })?;
        sample.cpu = Meter::process(proxy.id()).cpu();
        Ok((sample, lister.contents(bodies)?))
    };
    let samples = interleave(1, cluster.effort.rounds(30), [&mut direct, &mut ours])?;
    table::comparison(
        &format!("{count} namespaces"),
        &agreed(samples, scope.len() * OBJECTS)?,
    );
    Ok(())
}
