//! The proxy where the upstream is not the limit: events a second beside a plain TLS relay, and
//! what ten times the work costs.

use std::cell::Cell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use anyhow::{Result, ensure};
use bytes::Bytes;
use corral_api::Encoding;
use corral_testkit::{Client, Credential, Proxy, scratch_file};
use futures_util::future::try_join_all;

use super::cluster::{CONFIG_MAPS, OBJECTS, within};
use super::connection::Connection;
use super::replay::{FIRST_VERSION, Server, namespace};
use super::samples::{Sample, Spread, interleave, short};
use super::usage::{Memory, Meter};
use super::{Effort, table};

/// As many as one connection can watch.
const NAMESPACES: usize = 100;
/// One event a frame is how the API server sends them. Eleven fill a frame of 16 KiB.
const BURSTS: [usize; 2] = [1, 11];
/// More than the versions of one round span.
const ROUND: u64 = 1_000_000_000;
const JSON: &str = "application/json";

pub(super) fn report(binary: &Path, effort: Effort) -> Result<()> {
    let upstream = Server::upstream()?;
    let tenant = Client::new(
        upstream.endpoint.clone(),
        Credential::Token("tenant".into()),
    );
    let proxy = |count: usize| {
        let names = scratch_file(
            "namespaces",
            Vec::from_iter((0..count).map(namespace)).join("\n"),
        );
        Proxy::start(
            binary,
            &tenant,
            &[
                "--on-forbidden=fail",
                "--namespaces-file",
                &names.to_string_lossy(),
            ],
        )
    };
    let relay = Server::relay(upstream.endpoint.clone())?;
    let paths = Vec::from_iter((0..NAMESPACES).map(|n| within(CONFIG_MAPS, &namespace(n))));
    let events = effort.size(200_000);
    table::heading(&[
        "Events in a frame",
        "TLS relay, thousands a second",
        "kube-corral",
        "Ratio",
        "CPU an event, µs: relay, ours",
    ]);
    for burst in BURSTS {
        let proxy = proxy(NAMESPACES);
        let theirs = Watcher::new(
            &tenant.at(&relay.endpoint),
            relay.meter.clone(),
            paths.clone(),
        )?;
        let ours = Watcher::through(&proxy)?;
        ensure!(
            theirs.digest(events / 10, burst)? == ours.digest(events / 10, burst)?,
            "the events differ"
        );
        let both = interleave(
            1,
            effort.rounds(7),
            [&mut || theirs.measure(events, burst), &mut || {
                ours.measure(events, burst)
            }],
        )?;
        let rates = both
            .each_ref()
            .map(|rounds| Spread::of(rounds, |round| events as f64 / round.time));
        let cpu = both.map(|rounds| {
            short(Spread::of(rounds, |round| round.cpu).mean() * 1000.0 / events as f64)
        });
        table::row(&[
            burst.to_string(),
            rates[0].to_string(),
            rates[1].to_string(),
            table::ratio(&rates),
            cpu.join(", "),
        ]);
    }
    table::heading(&[
        "A new proxy: a list, a watch, and its events",
        "Our CPU, ms",
        "Resident, MiB",
        "Peak",
    ]);
    for (count, events) in [
        (1000, 10_000),
        (10_000, 100_000),
        (1000, 100_000),
        (1000, 1_000_000),
    ] {
        let (count, events) = (effort.size(count), effort.size(events));
        growth(&proxy(count), count, events)?;
    }
    Ok(())
}

fn growth(proxy: &Proxy, count: usize, events: usize) -> Result<()> {
    let mut watcher = Watcher::through(proxy)?;
    watcher.namespaces = count;
    let list = watcher
        .connection
        .runtime
        .block_on(watcher.connection.get(CONFIG_MAPS, JSON))?;
    let objects = corral_wire::Page::parse(Encoding::Json, &list.concat().into())?
        .items
        .len();
    ensure!(objects == count * OBJECTS, "the list has {objects} objects");
    watcher.measure(events, 1)?;
    let (label, memory) = (
        format!("{count} namespaces, {events} events"),
        Memory::of(proxy.process.id())?,
    );
    table::row(&[
        label,
        short(watcher.between.cpu()),
        short(memory.resident),
        short(memory.peak),
    ]);
    Ok(())
}

/// A client that watches every namespace by way of `paths`.
struct Watcher {
    connection: Connection,
    between: Meter,
    paths: Vec<String>,
    namespaces: usize,
    version: Cell<u64>,
}

impl Watcher {
    fn new(client: &Client, between: Meter, paths: Vec<String>) -> Result<Self> {
        Ok(Self {
            connection: Connection::open(client)?,
            between,
            paths,
            namespaces: NAMESPACES,
            // A new proxy does not vouch for the version at which it found the store.
            version: (FIRST_VERSION + ROUND).into(),
        })
    }

    fn through(proxy: &Proxy) -> Result<Self> {
        Self::new(
            &proxy.client,
            Meter::process(proxy.process.id()),
            vec![CONFIG_MAPS.into()],
        )
    }

    fn measure(&self, events: usize, burst: usize) -> Result<Sample> {
        Ok(Sample::of(&self.between, &Meter::NOTHING, || {
            self.read(events, burst, false)
        })?
        .0)
    }

    /// Of the events, in whatever order they come.
    fn digest(&self, events: usize, burst: usize) -> Result<u64> {
        let streams = Vec::from_iter(
            self.read(events, burst, true)?
                .iter()
                .map(|chunks| chunks.concat()),
        );
        let mut lines = Vec::from_iter(
            streams
                .iter()
                .flat_map(|stream| stream.split_inclusive(|byte| *byte == b'\n')),
        );
        lines.sort_unstable();
        let mut digest = DefaultHasher::new();
        lines.hash(&mut digest);
        Ok(digest.finish())
    }

    /// Counts `events` in all. Gives the chunks of each stream, if it is to `keep` them.
    fn read(&self, events: usize, burst: usize, keep: bool) -> Result<Vec<Vec<Bytes>>> {
        let version = self.version.replace(self.version.get() + ROUND);
        let each = events / self.namespaces;
        let query = format!(
            "?watch=true&resourceVersion={version}&labelSelector=events%3D{each},burst%3D{burst}"
        );
        let streams = self.paths.iter().map(async |path| {
            let (expected, mut seen, mut chunks) = (events / self.paths.len(), 0, Vec::new());
            let take = |chunk: Bytes| {
                seen += memchr::memchr_iter(b'\n', &chunk).count();
                chunks.extend(keep.then_some(chunk));
                seen < expected
            };
            self.connection
                .stream(&format!("{path}{query}"), JSON, take)
                .await?;
            ensure!(seen == expected, "{path} gave {seen} of {expected} events");
            Ok(chunks)
        });
        self.connection.runtime.block_on(try_join_all(streams))
    }
}
