//! Real informers under steady writes, through the proxy, while things break. All that a client is
//! told is held against etcd's own record, and after each fault every cache must converge.
//!
//! [`controllers`] is a second scenario, in which the scope changes under stock controllers.

mod audit;
mod clients;
mod controllers;
mod faults;
mod gauges;
mod retries;
mod site;
mod stall;
mod subject;
mod traffic;
mod truth;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};

use self::faults::{Fault, Victim};
use self::gauges::Gauges;
use self::site::Site;
use crate::workspace::test_build;

#[derive(Parser)]
pub(crate) struct Args {
    /// Chooses the writes, and the order and lengths of the faults
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Go on for this long, and check that memory, tasks and descriptors stay flat
    #[arg(long, value_name = "MINUTES", value_parser = clap::value_parser!(u64).range(1..=1440))]
    soak: Option<u64>,
    /// Only these faults, in this order [default: all, shuffled]
    #[arg(long, value_delimiter = ',')]
    faults: Vec<Fault>,
    /// Writes a second, at most
    #[arg(long, default_value_t = 40, value_parser = clap::value_parser!(u32).range(4..=1000))]
    rate: u32,
    /// Let the proxy's user read the whole cluster, so that its view is filtered and not merged
    #[arg(long)]
    cluster_wide: bool,
    /// Test the gateway in place of the proxy
    #[arg(long)]
    gateway: bool,
    /// In place of the faults, run stock controllers while namespaces come and go
    #[arg(long, conflicts_with_all = ["soak", "faults", "rate", "cluster_wide", "gateway"])]
    controllers: bool,
    /// With --controllers: how many changes to make; the long run has 100
    #[arg(long, value_name = "COUNT", default_value_t = 10, requires = "controllers", value_parser = clap::value_parser!(u16).range(1..=1000))]
    changes: u16,
    /// The kube-corral to test [default: a debug build]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

/// The short run of each scenario.
pub(crate) fn test() -> Result<()> {
    run(&Args::parse_from(["chaos"]))?;
    run(&Args::parse_from(["chaos", "--controllers"]))
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let binary = match &args.binary {
        Some(binary) => std::path::absolute(binary)?,
        None => test_build()?,
    };
    eprintln!("==> chaos, with seed {}", args.seed);
    let mut random = fastrand::Rng::with_seed(args.seed);
    if args.controllers {
        return controllers::run(&binary, args.changes.into(), random);
    }
    let mut run = Run {
        began: Instant::now(),
        site: Site::start(&binary, args, &mut random)?,
        random,
        gauges: Gauges::default(),
        faults: 0,
        has_state: !args.gateway,
    };
    match args.soak {
        Some(minutes) => run.soak(&args.faults, Duration::from_secs(60 * minutes))?,
        None if args.faults.is_empty() => run.short()?,
        None => {
            (args.faults.iter()).try_for_each(|fault| run.step(*fault, fault.victim(), false))?
        }
    }
    run.finish()?;
    args.soak.map_or(Ok(()), |_| run.gauges.check())
}

struct Run {
    began: Instant,
    site: Site,
    random: fastrand::Rng,
    gauges: Gauges,
    faults: usize,
    /// Whether the subjects have a state folder.
    has_state: bool,
}

impl Run {
    /// Each fault once. A silence takes 45 s to notice, so the mortal has its faults meanwhile.
    fn short(&mut self) -> Result<()> {
        let mut faults = self.shuffled();
        faults.retain(|fault| !matches!(fault, Fault::Silence | Fault::ClientSilence));
        let (later, meanwhile): (Vec<_>, Vec<_>) = faults
            .into_iter()
            .partition(|fault| fault.victim() == Victim::Survivor);
        Fault::Silence.inflict(&mut self.site, &mut self.random, false)?;
        for fault in meanwhile {
            self.step(fault, Victim::Mortal, false)?;
        }
        self.recover(Fault::Silence, Victim::Survivor)?;
        (later.into_iter()).try_for_each(|fault| self.step(fault, Victim::Survivor, false))
    }

    fn soak(&mut self, chosen: &[Fault], length: Duration) -> Result<()> {
        let began = Instant::now();
        loop {
            let round = if chosen.is_empty() {
                self.shuffled()
            } else {
                chosen.to_vec()
            };
            for fault in round {
                if began.elapsed() >= length {
                    return Ok(());
                }
                self.step(fault, fault.victim(), true)?;
            }
        }
    }

    fn shuffled(&mut self) -> Vec<Fault> {
        let mut faults = Fault::value_variants().to_vec();
        faults.retain(|fault| {
            self.has_state || !matches!(fault, Fault::FullState | Fault::CorruptState)
        });
        self.random.shuffle(&mut faults);
        faults
    }

    fn step(&mut self, fault: Fault, victim: Victim, patient: bool) -> Result<()> {
        let outcome = fault.inflict(&mut self.site, &mut self.random, patient);
        outcome.with_context(|| format!("during {fault:?}"))?;
        self.recover(fault, victim)
    }

    fn recover(&mut self, fault: Fault, victim: Victim) -> Result<()> {
        let site = &mut self.site;
        for (subject, spared_by) in [
            (&mut site.mortal, Victim::Survivor),
            (&mut site.survivor, Victim::Mortal),
        ] {
            if victim != spared_by {
                let settled = subject.settle(&site.lab, &site.writer);
                let outcome = settled.and_then(|()| subject.clients.replace_oldest());
                outcome
                    .inspect_err(|_| eprintln!("{}", subject.process().stderr()))
                    .with_context(|| format!("after {fault:?}"))?;
            }
        }
        self.faults += 1;
        let [memory, tasks, descriptors] = self.gauges.sample(&mut site.survivor)?;
        let seconds = self.began.elapsed().as_secs();
        eprintln!(
            "{seconds:>5} s  recovered from {:<14}{memory:>4.0} MiB, {tasks} tasks, {descriptors} descriptors",
            format!("{fault:?}")
        );
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        let site = &mut self.site;
        for subject in [&mut site.mortal, &mut site.survivor] {
            subject.clients.recall_veterans();
            subject
                .settle(&site.lab, &site.writer)
                .context("at the end")?;
        }
        let (a, b) = (&site.mortal.clients.tally, &site.survivor.clients.tally);
        println!(
            "{} faults and {} writes in {} s: {} events, {} lists and {} bookmarks were all as etcd has them",
            self.faults,
            site.truth.count(),
            self.began.elapsed().as_secs(),
            a.events + b.events,
            a.lists + b.lists,
            a.bookmarks + b.bookmarks,
        );
        Ok(())
    }
}
