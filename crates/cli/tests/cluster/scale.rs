//! A thousand namespaces work, over HTTP/2 and through a front end that only speaks HTTP/1.1.

use corral_testkit::{Front, FrontOptions, Informer, Lab, Mode, in_parallel, objects_in};

use crate::tenant::{ALL_MAPS, Tenant};

#[test]
fn a_thousand_namespaces_are_listed_and_watched_over_either_protocol() {
    let lab = Lab::start();
    let mut tenant = Tenant::of(&lab, lab.user(), 0);
    tenant.namespaces = lab.many_namespaces(
        "many",
        1000,
        &tenant.user,
        &lab.reader_role(&["configmaps"]),
    );
    let write_everywhere = || {
        in_parallel(&tenant.namespaces, |namespace| {
            drop(tenant.write_in(namespace, "map"))
        })
    };
    write_everywhere();
    let keys: Vec<String> = (0..1000).map(|index| tenant.key(index, "map")).collect();

    let old_front = Front::with(
        lab.endpoint(),
        FrontOptions {
            http2: false,
            ..FrontOptions::default()
        },
    );
    for endpoint in [lab.endpoint(), old_front.endpoint()] {
        let proxy = tenant.proxy_as(&tenant.user.client.at(endpoint), &[]);
        assert_eq!(objects_in(&proxy.client.get(ALL_MAPS).ok()), keys);
        let informer = Informer::start(&proxy.client, Mode::USUAL);
        write_everywhere();
        informer.converge(&lab, &tenant.namespaces);
        assert_eq!(informer.lists(), 1);
        // Short requests must not queue behind a thousand open watches.
        assert_eq!(objects_in(&proxy.client.get(ALL_MAPS).ok()), keys);
    }
}
