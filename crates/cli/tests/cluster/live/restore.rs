//! etcd is restored from a backup, and its versions go back.

use corral_testkit::{Gateway, Informer, Lab, Mode, Proxy, eventually_eq, objects_in};
use serde_json::json;

use crate::tenant::{ALL_MAPS, BINARY, Tenant, from_now, maps};

#[test]
fn the_proxy_and_the_gateway_recover_without_a_restart() {
    let mut lab = Lab::start();
    let Tenant {
        user, namespaces, ..
    } = Tenant::of(&lab, lab.user(), 2);
    let write = |lab: &Lab, index: usize, name: &str| {
        let object = json!({"metadata": {"name": name}});
        lab.admin().post(&maps(&namespaces[index]), &object).ok();
    };
    write(&lab, 0, "kept");
    let backup = lab.back_up();
    // More versions than the restored server will reach by itself during this test.
    (0..400).for_each(|n| write(&lab, n % 2, &format!("lost-{n}")));
    let proxy = Proxy::start(
        BINARY,
        &user.client,
        &["--namespaces", &namespaces.join(",")],
    );
    let gateway = Gateway::start(BINARY, &lab, json!({}));
    let clients = [proxy.client.clone(), gateway.client(&user)];
    let informers = clients
        .each_ref()
        .map(|client| Informer::start(client, Mode::USUAL));
    informers
        .iter()
        .for_each(|one| one.converge(&lab, &namespaces));

    lab.restore(&backup);
    // These were given after the backup.
    lab.grant_gateway_rights(&gateway.account);
    write(&lab, 1, "new");
    informers
        .iter()
        .for_each(|one| one.converge(&lab, &namespaces));
    for (number, client) in clients.iter().enumerate() {
        eventually_eq("a list", || client.get(ALL_MAPS).status, 200);
        assert_eq!(objects_in(&client.get(ALL_MAPS).ok()).len(), 2 + number);
        let mut watch = client.watch(&from_now(client, ALL_MAPS));
        write(&lab, 0, &format!("after-{number}"));
        assert_eq!(
            super::next(&mut watch),
            format!("ADDED {}/after-{number}", namespaces[0])
        );
    }
}
