//! A client that stops reading, while more is written than every buffer on the way can hold.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use corral_testkit::unique;
use serde_json::json;

use super::site::Site;

/// Well past the minute after which the proxy drops such a client.
const LONG_STALL: Duration = Duration::from_secs(75);
/// Well short of it.
const SHORT_STALL: Duration = Duration::from_secs(30);
const WRITES: usize = 120;
/// Of base64, so that it is 64 KiB in JSON.
const LETTERS: usize = 64 << 10;

/// When it reads again, it must get the events in order and with no gap, until its watch ends.
/// If `patient`, it stalls for so long that its watch must have ended.
pub(super) fn stop_reading(site: &Site, patient: bool) -> Result<()> {
    let watch = site.survivor.watch_from_now("secrets", "");
    let began = Instant::now();
    let (admin, name) = (site.lab.admin(), unique("load"));
    let secrets = format!("/api/v1/namespaces/{}/secrets", site.scope[0]);
    let secret = json!({"metadata": {"name": name}, "data": {"load": "A".repeat(LETTERS)}});
    let (path, mut written) = (format!("{secrets}/{name}"), Vec::new());
    for number in 0..WRITES {
        let reply = match number {
            0 => admin.post(&secrets, &secret),
            _ => admin.patch(
                &path,
                &json!({"metadata": {"labels": {"number": number.to_string()}}}),
            ),
        };
        written.push(reply.ok()["metadata"]["resourceVersion"].take());
    }
    admin.delete(&path).ok();
    if patient {
        std::thread::sleep(LONG_STALL);
    }
    let brief = began.elapsed() < SHORT_STALL;
    let events = watch
        .take(WRITES)
        .take_while(|event| event["type"] != "ERROR");
    let read =
        Vec::from_iter(events.map(|event| event["object"]["metadata"]["resourceVersion"].clone()));
    ensure!(
        !read.is_empty() && written.starts_with(&read),
        "a client that had stopped reading got {read:?} of {written:?}"
    );
    ensure!(
        !brief || read.len() == WRITES,
        "a client that paused briefly was dropped"
    );
    ensure!(
        !patient || read.len() < WRITES,
        "a client that read nothing for {LONG_STALL:?} was kept"
    );
    Ok(())
}
