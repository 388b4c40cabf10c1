//! The proxy's resident memory while it serves informers.

use anyhow::Result;
use corral_api::Encoding;
use corral_testkit::{Client, Watch, in_parallel};
use corral_wire::Page;

use super::cluster::{Cluster, FILLED, KINDS, await_watches};
use super::samples::Spread;
use super::table;
use super::usage::Memory;

const WRITES: usize = 500;
const PROTOBUF: Encoding = Encoding::Protobuf;

/// How an informer gets its objects and begins to watch.
type Start = fn(&Client, &str) -> Watch;

pub(super) fn report(cluster: &Cluster) -> Result<()> {
    heading("Sidecar");
    print_row("Idle", &[cluster.sidecar(10, &[]).memory()?]);
    let starts: [(Start, _); 2] = [
        (streaming_list, "streaming lists"),
        (list_and_watch, "lists"),
    ];
    for count in cluster.sizes() {
        let kinds = if count == 10 { KINDS.len() } else { FILLED };
        for (start, name) in starts {
            let rounds = (0..cluster.effort.rounds(3))
                .map(|_| serve(cluster, count, &KINDS[..kinds], start));
            let rounds: Vec<_> = rounds.collect::<Result<_>>()?;
            print_row(
                &format!("{count} namespaces × {kinds} kinds, by {name}"),
                &rounds,
            );
        }
    }
    Ok(())
}

pub(super) fn heading(subject: &str) {
    table::heading(&[subject, "Resident, MiB", "Of it, anonymous", "Peak"]);
}

pub(super) fn print_row(label: &str, rounds: &[Memory]) {
    let spread = |figure: fn(&Memory) -> f64| Spread::of(rounds, figure).to_string();
    table::row(&[
        label,
        &spread(|memory| memory.resident),
        &spread(|memory| memory.anonymous),
        &spread(|memory| memory.peak),
    ]);
}

/// A new proxy, once every kind has synced at the same time and some events have passed.
fn serve(cluster: &Cluster, count: usize, kinds: &[&str], start: Start) -> Result<Memory> {
    let sidecar = cluster.sidecar(count, &[]);
    let client = &sidecar.client.http2();
    let mut watches: Vec<_> = std::thread::scope(|threads| {
        let starting = Vec::from_iter(
            kinds
                .iter()
                .map(|kind| threads.spawn(move || start(client, kind))),
        );
        starting
            .into_iter()
            .map(|thread| thread.join().expect("a watch"))
            .collect()
    });
    await_watches(&sidecar.health, count * kinds.len());
    let namespaces = cluster.namespaces[..count].iter().cycle();
    let targets: Vec<_> = namespaces.take(cluster.effort.size(WRITES)).collect();
    std::thread::scope(|threads| {
        threads.spawn(|| in_parallel(&targets, |namespace| cluster.write(namespace)));
        targets
            .iter()
            .for_each(|_| read_until(&mut watches[0], "MODIFIED"));
    });
    sidecar.memory()
}

/// As client-go does since 1.35.
pub(super) fn streaming_list(client: &Client, kind: &str) -> Watch {
    let mut watch = open(
        client,
        kind,
        "sendInitialEvents=true&resourceVersionMatch=NotOlderThan",
    );
    read_until(&mut watch, "BOOKMARK");
    watch
}

/// As it did before.
fn list_and_watch(client: &Client, kind: &str) -> Watch {
    let list = client.request("GET", &format!("{kind}?resourceVersion=0&limit=500"));
    let list = list.header("accept", PROTOBUF.media_type()).send();
    let version = Page::parse(PROTOBUF, &list.body).expect("a list").version;
    open(client, kind, &format!("resourceVersion={version}"))
}

fn open(client: &Client, kind: &str, query: &str) -> Watch {
    let path = format!("{kind}?watch=true&allowWatchBookmarks=true&{query}");
    client
        .request("GET", &path)
        .header("accept", PROTOBUF.media_type())
        .watch()
}

/// Reads up to the next event of type `wanted`, which is the first field of a protobuf frame.
pub(super) fn read_until(watch: &mut Watch, wanted: &str) {
    while !watch.frame().expect("an open watch")[2..].starts_with(wanted.as_bytes()) {}
}
