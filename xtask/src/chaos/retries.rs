//! A burst of refusals, and the check that retries back off with jitter. A pause is only ever held
//! to a lower bound, which a slow machine cannot break.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use corral_testkit::eventually;

use super::site::Site;

/// No other client reads these. The retries of one watch in one namespace are one series.
const RESOURCE: &str = "serviceaccounts";
/// Labels that tell the watches apart.
const WATCHES: [&str; 4] = ["north", "east", "south", "west"];
/// The shortest pauses allowed, in milliseconds: after a 5xx, and after `Retry-After: 1`.
const GROWING: &[u64] = &[50, 100, 200, 400, 800, 1600];
const AS_ASKED: &[u64] = &[1000, 1000];
/// Jitter spreads the last growing pauses over 2.4 s, and all 32 fall this close once in 10⁷ runs.
/// Earlier pauses would not do: a busy machine spreads them as much by itself.
const LEAST_SPREAD: Duration = Duration::from_millis(1200);

/// Answers every request with `code`, until each namespace's watch has been retried a few times.
pub(super) fn refuse(site: &Site, code: u16) -> Result<()> {
    let floors = if code == 429 { AS_ASKED } else { GROWING };
    let _watches = WATCHES.map(|label| site.survivor.watch_from_now(RESOURCE, label));
    let since = Instant::now();
    site.front.fail("", code);
    site.front.cut();
    let mut last = Vec::new();
    for (namespace, label) in site
        .scope
        .iter()
        .flat_map(|name| WATCHES.map(|label| (name, label)))
    {
        let pauses = eventually("retries", || {
            let seen = site
                .front
                .seen(&format!("{namespace}/{RESOURCE}?labelSelector={label}"));
            let times = Vec::from_iter(seen.iter().map(|seen| seen.at).filter(|at| *at > since));
            let times = times.get(..=floors.len())?;
            Some(Vec::from_iter(
                times.windows(2).map(|pair| pair[1] - pair[0]),
            ))
        });
        let waited = |(pause, floor): (&Duration, &u64)| *pause >= Duration::from_millis(*floor);
        ensure!(
            pauses.iter().zip(floors).all(waited),
            "no back-off after {code}: the pauses were {pauses:?}"
        );
        last.extend(pauses.last().copied());
    }
    site.front.heal();
    let (least, most) = last
        .iter()
        .min()
        .zip(last.iter().max())
        .context("no namespaces")?;
    ensure!(
        code == 429 || *most - *least > LEAST_SPREAD,
        "no jitter after {code}: the watches paused for {last:?}"
    );
    Ok(())
}
