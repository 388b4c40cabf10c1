//! Two gateways that share a Lease, and the ways in which the active one can go.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use corral_testkit::{
    Client, Front, Gateway, Informer, Mode, Signal, User, eventually, objects_in, run, scratch_file,
};
use serde_json::{Value, json};

use crate::tenant::{ALL_MAPS, BINARY, Tenant, assert_gone, from_now, version, watch_from};

/// Outlasts any test, so that only a release can explain a takeover.
const LONG: &str = "1h";
const SHORT: &str = "9s";

/// The rule for a Lease that exists.
fn renewing() -> Value {
    json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get", "update"], "resourceNames": ["gateway"]})
}

struct Site {
    tenant: Tenant<'static>,
    account: User,
    /// The namespace of the Lease.
    home: String,
}

impl Site {
    fn new() -> Self {
        let tenant = Tenant::new(3);
        let lab = tenant.lab;
        let (account, home) = (lab.gateway_account(), lab.namespace("gateway"));
        let role = lab.role(json!([
            {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["create"]},
            renewing(),
        ]));
        lab.grant(&account, &home, &role);
        Self {
            tenant,
            account,
            home,
        }
    }

    fn replica(&self, duration: &str) -> Gateway {
        self.replica_as(self.account.clone(), duration, json!({}))
    }

    fn replica_as(&self, account: User, duration: &str, config: Value) -> Gateway {
        let lease = format!("--lease={}/gateway", self.home);
        let args = [&lease, "--advertise={listen}", "--lease-duration", duration];
        Gateway::start_as(BINARY, self.tenant.lab, account, config, &args)
    }

    fn client(&self, gateway: &Gateway) -> Client {
        gateway.client(&self.tenant.user)
    }

    fn lease(&self) -> String {
        format!(
            "/apis/coordination.k8s.io/v1/namespaces/{}/leases/gateway",
            self.home
        )
    }

    /// Informers follow `entry` while objects change throughout `fault`, and must end up exact.
    fn informers_outlast(&self, entry: &Gateway, fault: impl FnOnce()) {
        let tenant = &self.tenant;
        let modes = [Mode::USUAL, Mode::ALL[3]];
        let informers = modes.map(|mode| Informer::start(&self.client(entry), mode));
        let done = AtomicBool::new(false);
        thread::scope(|threads| {
            let writing = threads.spawn(|| {
                for n in (0..6000).take_while(|_| !done.load(Relaxed)) {
                    tenant.write(n % 3, &format!("map-{}", n % 50));
                    thread::sleep(Duration::from_millis(20));
                }
            });
            let outcome = catch_unwind(AssertUnwindSafe(fault));
            done.store(true, Relaxed);
            outcome.unwrap_or_else(|panic| resume_unwind(panic));
            writing.join().unwrap();
        });
        tenant.write_everywhere("last");
        for informer in informers {
            informer.converge(tenant.lab, &tenant.namespaces);
        }
    }
}

fn is_active(gateway: &Gateway) -> bool {
    let metrics = gateway.health.get("/metrics").text();
    metrics.contains("\nkube_corral_lease_held 1\n")
}

#[track_caller]
fn await_active(gateway: &Gateway, wanted: bool) {
    eventually("a replica's role to change", || {
        (is_active(gateway) == wanted).then_some(())
    });
}

#[test]
fn a_standby_relays_to_the_one_history_with_certificates_intact() {
    let site = Site::new();
    let lab = site.tenant.lab;
    let rule =
        json!({"apiGroups": [""], "resources": ["users", "groups"], "verbs": ["impersonate"]});
    lab.grant_cluster(&site.account, &lab.role(json!([rule])));
    let holder = Tenant::of(lab, lab.certificate_user(None), 2);
    let written = holder.write_everywhere("first");
    let config = json!({"clientCertificates": {"caFile": "ca.crt"}});
    let [active, standby] =
        [(); 2].map(|()| site.replica_as(site.account.clone(), LONG, config.clone()));

    let list = standby.client(&holder.user).get(ALL_MAPS).ok();
    assert_eq!(objects_in(&list), written);
    assert!(is_active(&active) && !is_active(&standby));
    let mut from = version(&list);
    for entry in [&active, &standby, &active] {
        let next = holder.write(1, "next");
        let mut watch = entry
            .client(&holder.user)
            .watch(&watch_from(ALL_MAPS, &from));
        from = version(&watch.change()["object"]);
        assert_eq!(from, next);
    }
}

#[test]
fn sigterm_hands_over_without_waiting_for_the_lease() {
    let site = Site::new();
    let (mut active, standby) = (site.replica(LONG), site.replica(LONG));
    let before = from_now(&site.client(&standby), ALL_MAPS);
    site.informers_outlast(&standby, || {
        active.process.signal(Signal::TERM);
        active.process.wait().success();
        site.client(&standby).get(ALL_MAPS).ok();
    });
    assert_gone(&site.client(&standby).watch(&before).change());
    let lease = site.tenant.lab.admin().get(&site.lease()).ok();
    let holder = lease["spec"]["holderIdentity"].as_str().unwrap();
    assert!(holder.contains(standby.endpoint.address()), "{holder}");
}

#[test]
fn a_killed_replica_is_replaced_when_its_lease_runs_out() {
    let site = Site::new();
    let (mut active, standby) = (site.replica(SHORT), site.replica(SHORT));
    site.informers_outlast(&standby, || {
        active.process.signal(Signal::KILL);
        await_active(&standby, true);
    });
}

#[test]
fn a_paused_replica_hands_out_nothing_when_it_wakes() {
    let site = Site::new();
    let (mut old, new) = (site.replica(SHORT), site.replica(SHORT));
    let direct = site.client(&old);
    site.informers_outlast(&new, || {
        let path = format!(
            "{}&fieldSelector=metadata.name=late",
            from_now(&direct, ALL_MAPS)
        );
        let mut watch = direct.watch(&path);
        old.process.signal(Signal::STOP);
        await_active(&new, true);
        let late = site.tenant.write_everywhere("late");
        old.process.signal(Signal::CONT);
        assert_eq!(watch.frame(), None);
        await_active(&old, false);
        let list = direct.get(&format!("{ALL_MAPS}?fieldSelector=metadata.name=late"));
        assert_eq!(objects_in(&list.ok()), late);
    });
}

#[test]
fn connections_relayed_to_a_replica_that_never_wakes_are_cut() {
    let site = Site::new();
    let (mut old, new) = (site.replica(SHORT), site.replica(SHORT));
    let relayed = site.client(&new);
    let mut watch = relayed.watch(&from_now(&relayed, ALL_MAPS));
    old.process.signal(Signal::STOP);
    while watch.frame().is_some() {}
    await_active(&new, true);
}

#[test]
fn a_replica_that_cannot_renew_stops_serving_and_starts_afresh() {
    let site = Site::new();
    let front = Front::start(site.tenant.lab.endpoint());
    let client = site.account.client.at(front.endpoint());
    let gateway = site.replica_as(
        User {
            client,
            ..site.account.clone()
        },
        SHORT,
        json!({}),
    );
    let client = site.client(&gateway);
    let before = from_now(&client, ALL_MAPS);
    let mut watch = client.watch(&before);
    front.hold("/leases");
    while watch.frame().is_some() {}
    await_active(&gateway, false);
    front.heal();
    await_active(&gateway, true);
    assert_gone(&client.watch(&before).change());
}

#[test]
fn a_deleted_lease_is_made_again() {
    let site = Site::new();
    let (gateway, admin) = (site.replica(SHORT), site.tenant.lab.admin());
    admin.delete(&site.lease()).ok();
    eventually("a new Lease", || {
        (admin.get(&site.lease()).status == 200).then_some(())
    });
    await_active(&gateway, true);
}

#[test]
fn a_lease_that_exists_takes_no_right_to_create() {
    let site = Site::new();
    let (lab, lease) = (site.tenant.lab, site.lease());
    let empty = json!({"metadata": {"name": "gateway"}});
    lab.admin()
        .post(lease.trim_end_matches("/gateway"), &empty)
        .ok();
    let account = lab.gateway_account();
    lab.grant(&account, &site.home, &lab.role(json!([renewing()])));
    await_active(&site.replica_as(account, LONG, json!({})), true);
}

#[test]
fn a_replica_without_rights_to_the_lease_does_not_start() {
    let site = Site::new();
    let (certificate, key) = site.tenant.lab.authority().server(&["localhost"]).files();
    let config = json!({"listen": "127.0.0.1:0", "tls": {"certFile": certificate, "keyFile": key}});
    let mut command = site.account.client.command(BINARY);
    command.args([
        "gateway",
        "--advertise=127.0.0.1:1",
        "--lease",
        &format!("{}/another", site.home),
    ]);
    let output = run(command
        .arg("--config")
        .arg(scratch_file("gateway.yaml", config.to_string())));
    assert_eq!(output.status.code(), Some(2));
    assert!(
        output.stderr.contains("may not update it"),
        "{}",
        output.stderr
    );
}
