//! One operator's caches of five kinds: through a sidecar, and by controller-runtime's own
//! multi-namespace cache.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use corral_testkit::{Client, Process, Program, program};

use super::cluster::{Cluster, FILLED, OBJECTS, await_watches};
use super::plot::{self, Panel};
use super::samples::{Sample, Spread, interleave, short};
use super::table;
use super::usage::{Memory, Meter};

/// The multi-namespace cache can take longer than the lab waits for anything.
const SYNC_PATIENCE: Duration = Duration::from_secs(600);
const SYNC_POLL: Duration = Duration::from_millis(100);
const SETTLE: Duration = Duration::from_millis(250);

struct Synced {
    /// The time is until the caches have synced. CPU time is counted until all watches are open.
    sample: Sample,
    operator_cpu: f64,
    /// Resident MiB of the operator and any sidecar.
    memory: f64,
    /// The number of objects, and a digest of their versions.
    contents: (usize, String),
}

pub(super) fn report(cluster: &Cluster, svg: Option<&Path>) -> Result<()> {
    let mut results = Vec::new();
    table::comparisons("Caches sync, 5 kinds", "Multi-namespace cache");
    for count in cluster.sizes() {
        let rounds = cluster.effort.rounds(if count < 1000 { 7 } else { 3 });
        let both = interleave(
            0,
            rounds,
            [&mut || alone(cluster, count), &mut || {
                with_sidecar(cluster, count)
            }],
        )?;
        let first = &both[0][0].contents;
        ensure!(
            first.0 >= count * FILLED * OBJECTS
                && both.iter().flatten().all(|round| round.contents == *first),
            "the caches differ"
        );
        let samples = both
            .each_ref()
            .map(|rounds| rounds.iter().map(|round| round.sample).collect());
        table::comparison(&format!("{count} namespaces"), &samples);
        results.push((count, both));
    }
    let spreads = |both: &[Vec<Synced>; 2], figure: fn(&Synced) -> f64| {
        both.each_ref().map(|rounds| Spread::of(rounds, figure))
    };
    table::heading(&[
        "Once synced",
        "Multi-namespace cache, MiB",
        "Operator and sidecar, MiB",
        "Ratio",
        "Operator CPU, ms: theirs, ours",
    ]);
    for (count, both) in &results {
        let memory = spreads(both, |round| round.memory);
        let cpu = spreads(both, |round| round.operator_cpu).map(|cpu| short(cpu.mean()));
        table::row(&[
            format!("{count} namespaces"),
            memory[0].to_string(),
            memory[1].to_string(),
            table::ratio(&memory),
            cpu.join(", "),
        ]);
    }
    let panel = |title, figure| Panel {
        title,
        points: results
            .iter()
            .map(|(count, both)| (*count, spreads(both, figure)))
            .collect(),
    };
    let panels = [
        panel("Seconds until the caches sync", |round| {
            round.sample.time / 1000.0
        }),
        panel("Server CPU seconds", |round| round.sample.server / 1000.0),
        panel("Resident MiB, with the sidecar", |round| round.memory),
    ];
    svg.map_or(Ok(()), |path| {
        plot::draw(path, ["multi-namespace cache", "kube-corral"], &panels)
    })
}

fn alone(cluster: &Cluster, count: usize) -> Result<Synced> {
    let scope = cluster.namespaces[..count].join(",");
    sync(
        cluster,
        &cluster.tenant.client,
        &["-namespaces", &scope],
        &Meter::NOTHING,
        || Ok(0.0),
    )
}

fn with_sidecar(cluster: &Cluster, count: usize) -> Result<Synced> {
    let sidecar = cluster.sidecar(count, &[]);
    sync(cluster, &sidecar.client, &[], &sidecar.meter, || {
        await_watches(&sidecar.health, count * FILLED);
        Ok(sidecar.memory()?.resident)
    })
}

/// `settled` waits for whatever stands `between`, and gives its memory.
fn sync(
    cluster: &Cluster,
    client: &Client,
    args: &[&str],
    between: &Meter,
    settled: impl FnOnce() -> Result<f64>,
) -> Result<Synced> {
    let mut command = client.command(program(Program::Caches));
    quieten(cluster);
    let (mut sample, (operator, memory)) = Sample::of(between, &cluster.server, || {
        let mut operator = Process::spawn(command.args(args));
        await_sync(&mut operator)?;
        Ok((operator, settled()?))
    })?;
    let operator_cpu = Meter::process(operator.id()).cpu();
    let line = operator.stdout();
    let [_, time, objects, digest] = <[_; 4]>::try_from(Vec::from_iter(line.split_whitespace()))
        .ok()
        .with_context(|| format!("the operator said {line:?}"))?;
    sample.time = time.parse()?;
    Ok(Synced {
        sample,
        operator_cpu,
        memory: memory + Memory::of(operator.id())?.resident,
        contents: (objects.parse()?, digest.to_owned()),
    })
}

pub(super) fn await_sync(operator: &mut Process) -> Result<()> {
    let deadline = Instant::now() + SYNC_PATIENCE;
    while !operator.stdout().ends_with('\n') {
        let hopeful = operator.is_running() && Instant::now() < deadline;
        ensure!(hopeful, "the caches did not sync: {}", operator.stderr());
        std::thread::sleep(SYNC_POLL);
    }
    Ok(())
}

/// Waits until the server has closed the last round's watches, and takes under half a core.
pub(super) fn quieten(cluster: &Cluster) {
    for _ in 0..20 {
        let before = cluster.server.cpu();
        std::thread::sleep(SETTLE);
        if cluster.server.cpu() - before < SETTLE.as_secs_f64() * 1000.0 / 2.0 {
            break;
        }
    }
}
