//! Upgrades on a real server: which of them roll, and which stop the running pod first.

use corral_testkit::{Lab, run};
use serde_json::{Value, json};

use super::{HELMS, helm};

#[test]
fn scaling_replaces_no_pod_and_only_a_pod_without_the_lease_is_stopped_first() {
    let lab = Lab::shared();
    for version in HELMS {
        let namespace = lab.namespace("release");
        let path = format!("/apis/apps/v1/namespaces/{namespace}/deployments/kube-corral-gateway");
        let upgrade = |replicas: u32| -> Value {
            let gateway = json!({"replicas": replicas, "tls": {"secretName": "tls"}});
            let values = json!({"image": "corral", "gateway": gateway});
            let args = ["upgrade", "--install", "-n", &namespace, "kube-corral"];
            run(&helm(version, lab.admin(), &args, &values)).success();
            lab.admin().get(&path).ok()["spec"].take()
        };
        let first = upgrade(1);
        assert_eq!(first["strategy"]["type"], "RollingUpdate");
        for replicas in [2, 1] {
            let scaled = upgrade(replicas);
            assert_eq!(scaled["template"], first["template"]);
            assert_eq!(scaled["strategy"], first["strategy"]);
        }

        // Dropping the arguments leaves no other owner of them for Helm 4 to conflict with.
        let mut leaseless = first["template"].clone();
        leaseless["spec"]["containers"][0]["args"] = Value::Null;
        let patch = json!({"spec": {"template": leaseless}});
        lab.admin().patch(&path, &patch).ok();
        let recreated = upgrade(2);
        assert_eq!(recreated["strategy"]["type"], "Recreate");
        assert_eq!(recreated["template"], first["template"]);
        assert_eq!(upgrade(2)["strategy"], first["strategy"]);
    }
}
