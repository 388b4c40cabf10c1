//! The manifests here are small ones of our own.

mod apply;
mod builtin;
mod never_widens;
mod read;

use std::{env, fs, path::Path};

use corral_manifest::{Object, yaml};
use serde_json::{Value, json};

use crate::{Placeholders, Profile};

fn profile(body: &str) -> Profile {
    Profile::parse("p.yaml", format!("version: 1\nname: p\n{body}").as_bytes()).unwrap()
}

fn objects(text: &str) -> Vec<Object> {
    yaml::read("install.yaml", text.as_bytes()).unwrap()
}

fn install() -> Placeholders {
    Placeholders::named("ops", ["team-b", "team-a"])
}

/// A Deployment whose account has the same name.
fn deployment(name: &str, container: Value) -> Object {
    Object::from(json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {"template": {"spec": {"serviceAccountName": name, "containers": [container]}}},
    }))
}

fn running(name: &str, image: &str) -> Object {
    deployment(
        name,
        json!({"name": "main", "image": image, "args": ["--verbose"]}),
    )
}

fn container(workload: &Object) -> &Value {
    &workload.value()["spec"]["template"]["spec"]["containers"][0]
}

fn names(objects: &[Object]) -> Vec<String> {
    objects.iter().map(Object::to_string).collect()
}

/// Holds a file in `docs/` against what `renew` makes of it.
fn assert_is_current(name: &str, renew: impl FnOnce(&str) -> String) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../docs")
        .join(name);
    let old = fs::read_to_string(&path).unwrap();
    let new = renew(&old);
    if env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(&path, new).unwrap();
    }
    assert!(
        old == new,
        "docs/{name} is stale; run UPDATE_DOCS=1 cargo test --workspace --lib is_current"
    );
}
