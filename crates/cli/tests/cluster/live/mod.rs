//! Namespaces join, leave, lose their rights and are deleted, while watches stay open.

mod barrier;
mod config_map;
mod own_writes;
mod restore;
mod suspension;
mod watches;

use std::fs;
use std::path::PathBuf;

use corral_testkit::{
    Client, Front, Proxy, Watch, eventually_eq, free_port, metric, object_key, scratch_file,
};
use serde_json::json;

use crate::tenant::{ALL_MAPS, BINARY, Tenant, from_now, maps};

/// A proxy whose scope is in a file, with a front between it and the API server.
struct Site {
    tenant: Tenant<'static>,
    proxy: Proxy,
    front: Front,
    health: Client,
    file: PathBuf,
}

impl Site {
    /// Serves the first of the tenant's two namespaces. Each holds the ConfigMap `m`.
    fn new() -> Self {
        let tenant = Tenant::new(2);
        tenant.write_everywhere("m");
        Self::of(tenant)
    }

    fn of(tenant: Tenant<'static>) -> Self {
        let front = Front::start(tenant.lab.endpoint());
        let file = scratch_file("ns", &tenant.namespaces[0]);
        let address = format!("127.0.0.1:{}", free_port());
        let flags = [
            "--namespaces-file",
            file.to_str().unwrap(),
            "--health-listen",
            &address,
            "--recheck-interval=1s",
        ];
        let proxy = Proxy::start(BINARY, &tenant.user.client.at(front.endpoint()), &flags);
        let health = Client::plain(&address);
        Self {
            tenant,
            proxy,
            front,
            health,
            file,
        }
    }

    fn set_scope(&self, namespaces: &[impl AsRef<str>]) {
        let names = Vec::from_iter(namespaces.iter().map(AsRef::as_ref));
        fs::rename(scratch_file("next", names.join("\n")), &self.file).unwrap();
    }

    fn watch(&self, path: &str) -> Watch {
        self.proxy.client.watch(&from_now(&self.proxy.client, path))
    }

    /// A watch of ConfigMaps, after the second namespace has joined it.
    fn watch_both(&self) -> Watch {
        let mut watch = self.watch(ALL_MAPS);
        self.set_scope(&self.tenant.namespaces);
        assert_eq!(
            next(&mut watch),
            format!("ADDED {}", self.tenant.key(1, "m"))
        );
        watch
    }

    /// The status with which a new ConfigMap in `namespace` is answered.
    fn write(&self, namespace: &str) -> u16 {
        create(&self.proxy.client, namespace)
    }

    #[track_caller]
    fn await_held(&self, reason: &str, count: f64) {
        let name = format!("namespaces_held{{reason=\"{reason}\"}}");
        eventually_eq(&name, || metric(&self.health, &name).unwrap(), count);
    }
}

fn create(client: &Client, namespace: &str) -> u16 {
    let object = json!({"metadata": {"generateName": "written-"}});
    client.post(&maps(namespace), &object).status
}

/// The next change, as `TYPE namespace/name`.
#[track_caller]
fn next(watch: &mut Watch) -> String {
    let event = watch.change();
    assert_ne!(event["type"], "ERROR", "{event}");
    format!(
        "{} {}",
        event["type"].as_str().unwrap(),
        object_key(&event["object"])
    )
}
