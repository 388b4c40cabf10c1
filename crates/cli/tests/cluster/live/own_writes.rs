//! A client gets no version above one of its acknowledged writes before that write's event.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use corral_testkit::{eventually, eventually_eq};

use super::{Site, next};
use crate::tenant::maps;

fn late_watch(site: &Site) {
    let path = format!("{}?", maps(&site.tenant.namespaces[0]));
    site.front.hold(&path);
}

#[test]
fn a_later_event_waits_for_the_event_of_the_clients_write() {
    let site = Site::new();
    let (tenant, mut watch) = (&site.tenant, site.watch_both());
    tenant.write(1, "m");
    next(&mut watch);
    late_watch(&site);
    assert_eq!(site.write(&tenant.namespaces[0]), 201);
    tenant.write(1, "later");
    // Far longer than events are held to put them in order.
    std::thread::sleep(Duration::from_secs(1));
    site.front.heal();
    assert!(next(&mut watch).starts_with(&format!("ADDED {}", tenant.key(0, "written-"))));
    assert_eq!(
        next(&mut watch),
        format!("ADDED {}", tenant.key(1, "later"))
    );
}

#[test]
fn a_write_that_was_overtaken_is_acknowledged_only_with_its_event() {
    let site = Site::new();
    let (tenant, mut watch) = (&site.tenant, site.watch_both());
    let (first, is_acknowledged) = (&tenant.namespaces[0], AtomicBool::new(false));
    let stored = || {
        tenant
            .lab
            .admin()
            .get(&maps(first))
            .text()
            .contains("written-")
    };
    late_watch(&site);
    // The answer is held too, until a later event has gone out.
    let answer = format!("{}$", maps(first));
    site.front.hold(&answer);
    std::thread::scope(|threads| {
        threads.spawn(|| is_acknowledged.store(site.write(first) == 201, Ordering::SeqCst));
        eventually("the write", || stored().then_some(()));
        tenant.write(1, "later");
        assert_eq!(
            next(&mut watch),
            format!("ADDED {}", tenant.key(1, "later"))
        );
        site.front.release(&answer);
        std::thread::sleep(Duration::from_secs(1));
        assert!(!is_acknowledged.load(Ordering::SeqCst));
        site.front.heal();
        eventually_eq(
            "the answer",
            || is_acknowledged.load(Ordering::SeqCst),
            true,
        );
    });
    assert!(next(&mut watch).starts_with(&format!("ADDED {first}/written-")));
}
