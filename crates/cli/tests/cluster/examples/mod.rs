//! Every example in the README and the manual, given to the real binary with no cluster in sight.
//! It must do its job, or get as far as looking for the cluster.

mod pages;
mod site;

use serde_json::{Value, json};

use self::site::Site;

#[test]
fn every_command_line_in_the_docs_works_or_only_lacks_a_cluster() {
    let (mut faults, mut finished) = (Vec::new(), 0);
    for page in pages::all() {
        let site = Site::new(&page);
        for args in &page.commands {
            match site.run(args, None) {
                Ok(ran_to_the_end) => finished += usize::from(ran_to_the_end),
                Err(fault) => faults.push(fault),
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(finished >= 25, "only {finished} examples ran to their end");
}

#[test]
fn every_configuration_in_the_docs_loads() {
    let (mut faults, mut readers) = (Vec::new(), Vec::new());
    for page in pages::all() {
        let site = Site::new(&page);
        for text in &page.yaml {
            let documents = serde_saphyr::from_multiple::<Value>(text);
            let documents = documents.unwrap_or_else(|error| panic!("{text}\n{error}"));
            let Some(line) = reader_of(&documents[0]) else {
                continue;
            };
            site.write("example.yaml", text);
            let input = documents[0]["transformers"][0].as_str().map(resource_list);
            let args: Vec<_> = line.split(' ').map(String::from).collect();
            faults.extend(site.run(&args, input).err());
            readers.push(line);
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    for flag in ["--ignore", "doctor", "gateway", "krm", "--rules"] {
        assert!(readers.iter().any(|line| line.contains(flag)), "{flag}");
    }
}

#[test]
fn a_wrong_example_is_a_fault() {
    let page = pages::all().remove(0);
    let site = Site::new(&page);
    site.write("example.yaml", "version: 1\nnamespace: [a]\n");
    for line in [
        "doctor --kubeconfig x --no-such-flag",
        "doctor --config example.yaml",
        "extend no-such-role --resources pods --verbs get",
    ] {
        let args: Vec<_> = line.split(' ').map(String::from).collect();
        assert!(site.run(&args, None).is_err(), "{line}");
    }
}

/// The command that reads such a file. `None` for one of another program's, such as Helm's values.
fn reader_of(document: &Value) -> Option<&'static str> {
    let has = |key| document.get(key).is_some();
    Some(match document {
        Value::Array(rules) if rules[0]["verbs"].is_array() => {
            "confine install.yaml -n ops --cluster-wide --rules example.yaml --out out"
        }
        _ if has("apiVersion") && has("metadata") => "audit example.yaml",
        _ if has("transformers") => "krm",
        _ if has("ignore") => "audit install.yaml --ignore example.yaml",
        _ if document["tls"]["certFile"].is_string() => "gateway --config example.yaml",
        _ if has("recognize") => {
            "confine install.yaml -n ops --image x --profile example.yaml --out out"
        }
        _ if has("version") || has("namespaces") => "doctor --config example.yaml",
        _ => return None,
    })
}

/// What kustomize gives to the function that `settings` describes.
fn resource_list(settings: &str) -> String {
    let item = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}});
    let settings: Value = serde_saphyr::from_str(settings).unwrap();
    json!({"apiVersion": "config.kubernetes.io/v1", "kind": "ResourceList",
        "items": [item], "functionConfig": settings})
    .to_string()
}
