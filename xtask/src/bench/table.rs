//! Markdown tables, printed a row at a time.

use super::samples::{Sample, Spread, short};

pub(super) fn heading(columns: &[&str]) {
    println!();
    row(columns);
    println!("|{}", "---|".repeat(columns.len()));
}

pub(super) fn row(cells: &[impl AsRef<str>]) {
    let cells: Vec<_> = cells.iter().map(AsRef::as_ref).collect();
    println!("| {} |", cells.join(" | "));
}

/// The heading for [`comparison`]s with what `beside` names.
pub(super) fn comparisons(work: &str, beside: &str) {
    heading(&[
        work,
        &format!("{beside}, ms"),
        "kube-corral, ms",
        "Ratio",
        "Our CPU, ms",
        "Server CPU, ms: theirs, ours",
    ]);
}

pub(super) fn comparison(work: &str, [theirs, ours]: &[Vec<Sample>; 2]) {
    let times = [theirs, ours].map(|samples| Spread::of(samples, |sample| sample.time));
    let server = [theirs, ours].map(|all| short(Spread::of(all, |sample| sample.server).mean()));
    row(&[
        work,
        &times[0].to_string(),
        &times[1].to_string(),
        &ratio(&times),
        &short(Spread::of(ours, |sample| sample.cpu).mean()),
        &server.join(", "),
    ]);
}

/// Of the medians.
pub(super) fn ratio([theirs, ours]: &[Spread; 2]) -> String {
    format!("{:.2}×", ours.median() / theirs.median())
}
