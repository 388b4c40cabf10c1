//! The scope's ConfigMap counts before the file that the kubelet makes of it.

use corral_testkit::{Proxy, eventually_eq, objects_in, scratch_file};
use serde_json::json;

use crate::tenant::{ALL_MAPS, BINARY, Tenant, maps};

#[test]
fn the_file_counts_only_while_the_server_does_not_give_the_config_map() {
    let tenant = Tenant::new(2);
    let (admin, keys) = (tenant.lab.admin(), tenant.write_everywhere("m"));
    let file = scratch_file("namespaces", &tenant.namespaces[0]);
    let key = file.file_name().unwrap().to_str().unwrap();
    let data = |text: &str| json!({"metadata": {"name": &tenant.outside}, "data": {key: text}});
    admin
        .post(&maps("default"), &data(&tenant.namespaces[1]))
        .ok();
    let flags = [
        format!("--namespaces-file={}", file.display()),
        format!("--namespaces-config-map={}", tenant.outside),
    ];
    let start = || Proxy::start(BINARY, &tenant.user.client, &[&flags[0], &flags[1]]);
    let list = |proxy: &Proxy| objects_in(&proxy.client.get(ALL_MAPS).ok());
    assert_eq!(list(&start()), keys[..1]);

    let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [tenant.outside], "verbs": ["list", "watch"]});
    tenant
        .lab
        .grant(&tenant.user, "default", &tenant.lab.role(json!([rule])));
    let proxy = start();
    assert_eq!(list(&proxy), keys[1..]);
    let path = format!("{}/{}", maps("default"), tenant.outside);
    for text in ["not a name!".into(), tenant.namespaces.join(",")] {
        admin.patch(&path, &data(&text)).ok();
    }
    eventually_eq("the new scope", || list(&proxy), keys);
}
