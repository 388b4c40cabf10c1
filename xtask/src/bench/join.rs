//! A namespace joins a large scope: how soon an operator has its objects, and what that costs.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use corral_testkit::{Client, Front, Process, Program, Proxy, eventually_eq, free_port, program};
use serde_json::json;

use super::cluster::{Cluster, FILLED, OBJECTS, await_watches};
use super::operator::{await_sync, quieten};
use super::samples::Spread;
use super::table;

/// A namespace with this label is outside the scope.
const WAITING: &str = "waiting";
/// A join's requests are over when none has come for this long.
const QUIET: Duration = Duration::from_secs(2);
const LONGEST_COUNT: Duration = Duration::from_secs(60);

pub(super) fn report(cluster: &Cluster) -> Result<()> {
    let (lab, tenant) = (&cluster.lab, &cluster.tenant);
    let listing = lab.grant_cluster(tenant, &lab.reader_role(&["namespaces"]));
    let joiners = Vec::from_iter((0..cluster.effort.rounds(7)).map(|_| lab.namespace("joiner")));
    for namespace in &joiners {
        lab.grant(tenant, namespace, &cluster.role);
        cluster.fill_another(namespace);
    }
    let count = cluster.namespaces.len();
    let title = format!("A namespace joins {count}, {FILLED} kinds");
    table::heading(&[&title, "Result"]);
    let outcome = time(cluster, &joiners).and_then(|()| count_requests(cluster, &joiners));

    // Later sections expect the cluster as it was.
    lab.revoke(listing);
    for namespace in &joiners {
        lab.admin().delete(&path(namespace)).ok();
    }
    for namespace in &joiners {
        let read = || lab.admin().get(&path(namespace)).status;
        eventually_eq("a deletion", read, 404);
    }
    outcome
}

fn time(cluster: &Cluster, joiners: &[String]) -> Result<()> {
    let mut operator = Operator::start(cluster, &cluster.tenant.client, joiners, &[])?;
    let times = joiners.iter().map(|namespace| operator.admit(namespace));
    let times = Spread::of(times, |time| time);
    let what = "From relabelling it until its objects are in the caches, ms";
    table::row(&[what, &times.to_string()]);
    Ok(())
}

/// The front that counts would add to the time, so this is a run of its own. The periodic check of
/// rights is turned off, since a join does not cause it.
fn count_requests(cluster: &Cluster, joiners: &[String]) -> Result<()> {
    let front = Front::start(cluster.lab.endpoint());
    let upstream = cluster.tenant.client.at(front.endpoint());
    let mut operator = Operator::start(cluster, &upstream, joiners, &["--recheck-interval=1h"])?;
    let before = settled_count(&front);
    operator.admit(&joiners[0]);
    let after = settled_count(&front);
    let requests = &front.seen("")[before..after];
    let naming = |text: &str| {
        let matching = requests.iter().filter(|seen| seen.target.contains(text));
        matching.count()
    };
    let own = naming(&format!("/namespaces/{}", joiners[0]));
    let namespaced = naming("/namespaces/");
    for (what, count) in [
        ("Requests for that namespace", own),
        ("Requests for other namespaces", namespaced - own),
        (
            "Access reviews and cluster-wide requests",
            requests.len() - namespaced,
        ),
    ] {
        table::row(&[what, &count.to_string()]);
    }
    Ok(())
}

fn settled_count(front: &Front) -> usize {
    let (began, mut count) = (Instant::now(), front.seen("").len());
    loop {
        std::thread::sleep(QUIET);
        let before = std::mem::replace(&mut count, front.seen("").len());
        if count == before || began.elapsed() > LONGEST_COUNT {
            return count;
        }
    }
}

/// A controller-runtime operator behind a proxy, with its caches full and all its watches open.
struct Operator<'a> {
    process: Process,
    _proxy: Proxy,
    cluster: &'a Cluster<'a>,
    health: Client,
    namespaces: usize,
}

impl<'a> Operator<'a> {
    fn start(
        cluster: &'a Cluster<'a>,
        upstream: &Client,
        outside: &[String],
        flags: &[&str],
    ) -> Result<Self> {
        for namespace in outside {
            set_waiting(cluster, namespace, true);
        }
        let health = format!("127.0.0.1:{}", free_port());
        let own = [
            "--namespaces=bench-*,joiner-*",
            &format!("--namespace-selector=!{WAITING}"),
            &format!("--health-listen={health}"),
        ];
        let proxy = Proxy::start(cluster.binary, upstream, &[&own, flags].concat());
        let mut command = proxy.client.command(program(Program::Caches));
        let mut process = Process::spawn(command.arg("-additions"));
        await_sync(&mut process)?;
        let (health, namespaces) = (Client::plain(&health), cluster.namespaces.len());
        await_watches(&health, namespaces * FILLED);
        Ok(Self {
            process,
            _proxy: proxy,
            cluster,
            health,
            namespaces,
        })
    }

    /// The milliseconds from sending the new label until the last object is in a cache.
    fn admit(&mut self, namespace: &str) -> f64 {
        quieten(self.cluster);
        let began = SystemTime::now();
        set_waiting(self.cluster, namespace, false);
        let prefix = format!("added {namespace} ");
        let last = self.process.until("the namespace's objects", |process| {
            let output = process.stdout();
            let lines = output.split_inclusive('\n');
            let times = lines.filter_map(|line| line.strip_prefix(&prefix)?.strip_suffix('\n'));
            let times = Vec::from_iter(times.filter_map(|time| time.parse::<u64>().ok()));
            // A namespace also has its default ServiceAccount.
            let is_whole = times.len() > FILLED * OBJECTS;
            times.into_iter().max().filter(|_| is_whole)
        });
        self.namespaces += 1;
        await_watches(&self.health, self.namespaces * FILLED);
        let taken = (UNIX_EPOCH + Duration::from_micros(last)).duration_since(began);
        taken.unwrap_or_default().as_secs_f64() * 1000.0
    }
}

fn set_waiting(cluster: &Cluster, namespace: &str, is_waiting: bool) {
    let patch = json!({"metadata": {"labels": {WAITING: is_waiting.then_some("yes")}}});
    cluster.lab.admin().patch(&path(namespace), &patch).ok();
}

fn path(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}")
}
