//! Figures of a running process, from `/proc` and from its metrics.

use std::io;

use crate::client::Client;

/// A size in `/proc/<id>/status`, such as `VmRSS`, in MiB.
pub fn memory_mib(id: u32, field: &str) -> io::Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{id}/status"))?;
    let kib = number_after(&status, &format!("{field}:"));
    Ok(kib.ok_or_else(|| io::Error::other("the process has ended"))? / 1024.0)
}

/// The metric `kube_corral_<name>`, which has no labels.
pub fn metric(health: &Client, name: &str) -> io::Result<f64> {
    let start = format!("kube_corral_{name} ");
    number_after(&health.get("/metrics").text(), &start)
        .ok_or_else(|| io::Error::other(format!("the process reports no {start}")))
}

fn number_after(text: &str, start: &str) -> Option<f64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(start))?;
    rest.split_whitespace().next()?.parse().ok()
}
