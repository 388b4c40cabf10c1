//! Real client-go informers end equal to the server, whatever happens on the way.

use corral_testkit::{
    Client, Front, Informer, Lab, Mode, eventually, in_parallel, kubernetes_minor,
};

use crate::tenant::{Tenant, maps};

fn informers(client: &Client) -> [Informer; 4] {
    Mode::ALL.map(|mode| Informer::start(client, mode))
}

#[track_caller]
fn converge(informers: &[Informer], tenant: &Tenant) {
    for informer in informers {
        informer.converge(tenant.lab, &tenant.namespaces);
    }
}

#[track_caller]
fn assert_listed_once(informers: &[Informer]) {
    assert!(
        informers
            .iter()
            .map(Informer::lists)
            .all(|lists| lists == 1),
        "an informer listed again"
    );
}

/// Creates, changes and deletes objects in every namespace at once.
fn churn(tenant: &Tenant, seed: u64) {
    let namespaces: Vec<_> = tenant
        .namespaces
        .iter()
        .chain([&tenant.outside])
        .zip(0..)
        .collect();
    in_parallel(&namespaces, |(namespace, index)| {
        let mut rng = fastrand::Rng::with_seed(seed * 100 + index);
        for _ in 0..15 {
            let name = format!("map-{}", rng.usize(..6));
            tenant.write_in(namespace, &name);
            if rng.usize(..4) == 0 {
                tenant
                    .lab
                    .admin()
                    .delete(&format!("{}/{name}", maps(namespace)))
                    .ok();
            }
        }
    });
}

/// Churns, with `fault` striking once the writes have begun.
fn churn_through(tenant: &Tenant, seed: u64, fault: impl FnOnce()) {
    std::thread::scope(|threads| {
        threads.spawn(|| churn(tenant, seed));
        (0..3).for_each(|_| drop(tenant.write(0, "pacer")));
        fault();
    });
}

#[test]
fn informers_match_the_server_after_writes_cuts_and_a_killed_proxy() {
    let tenant = Tenant::new(4);
    churn(&tenant, 0);
    let (mut proxy, upstream) = tenant.proxy_behind_front(&[]);
    let downstream = Front::start(&proxy.client.endpoint);
    let informers = informers(&proxy.client.at(downstream.endpoint()));
    if kubernetes_minor() >= 34 {
        assert_eq!(
            informers.each_ref().map(Informer::streaming_lists),
            [1, 1, 0, 0]
        );
    }
    for round in 1..3 {
        churn_through(&tenant, round, || downstream.cut());
        churn_through(&tenant, round + 10, || upstream.cut());
        converge(&informers, &tenant);
    }
    churn_through(&tenant, 20, || proxy.kill());
    churn_through(&tenant, 21, || proxy.restart());
    converge(&informers, &tenant);
    churn(&tenant, 22);
    converge(&informers, &tenant);
}

#[test]
fn a_resume_with_no_fault_in_between_does_not_relist() {
    let tenant = Tenant::new(3);
    let proxy = tenant.proxy(&[]);
    let downstream = Front::start(&proxy.client.endpoint);
    let informers = informers(&proxy.client.at(downstream.endpoint()));
    let lists = informers.each_ref().map(Informer::lists);
    for round in 0..3 {
        churn(&tenant, round);
        converge(&informers, &tenant);
        // Alone, so that the version to resume from is also the highest.
        tenant.write(round as usize, "last");
        converge(&informers, &tenant);
        downstream.cut();
    }
    tenant.write(0, "after");
    converge(&informers, &tenant);
    assert_eq!(informers.each_ref().map(Informer::lists), lists);
}

#[test]
fn upstream_reconnects_are_unseen_by_informers() {
    let tenant = Tenant::new(3);
    let (proxy, upstream) = tenant.proxy_behind_front(&[]);
    let informers = informers(&proxy.client);
    for round in 0..3 {
        tenant.write_everywhere("ready");
        converge(&informers, &tenant);
        upstream.fail_times("watch=", 503, 2);
        churn_through(&tenant, round, || upstream.cut());
        converge(&informers, &tenant);
    }
    assert_listed_once(&informers);
}

#[test]
fn an_informer_cut_off_while_one_namespace_lags_loses_nothing() {
    let tenant = Tenant::new(2);
    let (proxy, upstream) = tenant.proxy_behind_front(&[]);
    let downstream = Front::start(&proxy.client.endpoint);
    let informers = informers(&proxy.client.at(downstream.endpoint()));
    tenant.write(1, "ready");
    converge(&informers, &tenant);

    upstream.hold(&tenant.namespaces[0]);
    tenant.write(0, "late");
    tenant.write(1, "overtakes");
    for informer in &informers {
        informer.converge(tenant.lab, &tenant.namespaces[1..]);
    }
    let before = downstream.seen("watch=true").len();
    downstream.cut();
    eventually("a resume", || {
        (downstream.seen("watch=true").len() > before).then_some(())
    });
    upstream.heal();
    converge(&informers, &tenant);
}

#[test]
fn informers_outlive_a_restart_of_the_api_server() {
    let mut lab = Lab::start();
    let (proxy, namespaces, user, outside) = {
        let tenant = Tenant::of(&lab, lab.user(), 2);
        tenant.write_everywhere("before");
        (
            tenant.proxy(&[]),
            tenant.namespaces,
            tenant.user,
            tenant.outside,
        )
    };
    let informers = informers(&proxy.client);
    lab.restart_apiserver();
    let tenant = Tenant {
        lab: &lab,
        user,
        namespaces,
        outside,
    };
    churn(&tenant, 0);
    converge(&informers, &tenant);
}
