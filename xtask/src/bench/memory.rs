//! The proxy's resident memory while it serves informers.

use anyhow::{Context, Result};
use corral_testkit::{Proxy, Watch, in_parallel, unique};
use serde_json::json;

use super::{Bench, config_maps};

const KINDS: [&str; 10] = [
    "/api/v1/configmaps",
    "/api/v1/secrets",
    "/api/v1/pods",
    "/api/v1/services",
    "/api/v1/serviceaccounts",
    "/api/v1/persistentvolumeclaims",
    "/apis/apps/v1/deployments",
    "/apis/apps/v1/replicasets",
    "/apis/apps/v1/statefulsets",
    "/apis/batch/v1/jobs",
];
const WRITES: usize = 1000;

pub(super) fn report(bench: &Bench) -> Result<()> {
    println!("| Load | Resident | Peak resident |\n|---|---|---|");
    print_row("Idle", &bench.proxy(10))?;
    for (count, kinds) in [(10, 10), (100, 10), (1000, 1)] {
        let proxy = bench.proxy(count);
        let mut watches = list_and_watch(&proxy, &KINDS[..kinds]);
        churn(bench, count, &mut watches[0]);
        print_row(&format!("{count} namespaces × {kinds} watched"), &proxy)?;
    }
    Ok(())
}

fn list_and_watch(proxy: &Proxy, kinds: &[&str]) -> Vec<Watch> {
    let client = proxy.client.http2();
    let open = |kind: &&str| {
        let list = client.get(kind).ok();
        let version = list["metadata"]["resourceVersion"]
            .as_str()
            .unwrap_or_default();
        client.watch(&format!(
            "{kind}?watch=true&allowWatchBookmarks=true&resourceVersion={version}"
        ))
    };
    kinds.iter().map(open).collect()
}

/// Writes to every namespace and reads each event, so that all streams are known to be open.
fn churn(bench: &Bench, count: usize, watch: &mut Watch) {
    let targets: Vec<_> = bench.namespaces[..count]
        .iter()
        .cycle()
        .take(WRITES)
        .collect();
    std::thread::scope(|threads| {
        threads.spawn(|| (0..WRITES).for_each(|_| assert_eq!(watch.change()["type"], "MODIFIED")));
        in_parallel(&targets, |namespace| {
            let patch = json!({"data": {"mark": unique("mark")}});
            bench
                .lab
                .admin()
                .patch(&(config_maps(namespace) + "/map-1"), &patch)
                .ok();
        });
    });
}

fn print_row(label: &str, proxy: &Proxy) -> Result<()> {
    let path = format!("/proc/{}/status", proxy.process.id());
    let status = std::fs::read_to_string(path).context("measuring memory needs Linux's /proc")?;
    let mebibytes = |field: &str| {
        let line = status.lines().find_map(|line| line.strip_prefix(field))?;
        Some(line.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
    };
    let (now, peak) = mebibytes("VmRSS:")
        .zip(mebibytes("VmHWM:"))
        .context("the proxy has ended")?;
    println!("| {label} | {now:.1} MiB | {peak:.1} MiB |");
    Ok(())
}
