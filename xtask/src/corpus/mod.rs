//! Real installs, each confined and applied on a cluster of its own: the admin follows
//! `request.md`, a namespace admin applies `tenant.yaml`, and the server says what each account got.

mod audit;
mod rights;

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use corral_manifest::{Object, yaml};
use corral_rbac::Catalog;
use corral_testkit::{Client, Lab, eventually, scratch_dir, shell_blocks};
use serde_json::json;

use crate::workspace::{root, test_build};

const SCOPE: [&str; 3] = ["ops", "team-a", "team-b"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A folder of installs, one YAML file each, rendered for the namespace ops
    dir: PathBuf,
    /// Try this binary, without building one
    #[arg(long)]
    binary: Option<PathBuf>,
    /// Check `audit` and `diff`, and confine nothing
    #[arg(long)]
    audit_only: bool,
    /// More flags for `confine`
    #[arg(last = true)]
    flags: Vec<String>,
}

/// Tries the installs that we wrote ourselves, on the binary that the tests have built.
pub(crate) fn test() -> Result<()> {
    eprintln!("==> our own installs, on a real server");
    let binary = test_build()?;
    let fixtures = root().join("crates/cli/tests/fixtures");
    let [plain, csv] =
        ["yaml", "csv.yaml"].map(|end| fixtures.join(format!("widget-operator.{end}")));
    audit::check(&binary, &[plain.clone(), csv].into())?;
    install_all(&binary, [plain].into(), &[])
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let entries =
        fs::read_dir(&args.dir).with_context(|| format!("cannot read {}", args.dir.display()))?;
    let mut files: BTreeSet<_> = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<_>>()?;
    files.retain(|path| {
        path.extension()
            .is_some_and(|found| found == "yaml" || found == "yml")
    });
    let binary = args.binary.clone().map_or_else(test_build, Ok)?;
    audit::check(&binary, &files)?;
    audit::wildcard_csv(&binary, &files)?;
    if args.audit_only {
        return Ok(());
    }
    install_all(&binary, files, &args.flags)
}

fn install_all(binary: &Path, files: BTreeSet<PathBuf>, flags: &[String]) -> Result<()> {
    let (mut tried, mut passed) = (0, 0);
    for file in files {
        let name = file.file_stem().unwrap_or_default().to_string_lossy();
        let input = yaml::read(&name, &fs::read(&file)?)?;
        if input
            .iter()
            .any(|object| object.kind() == "ClusterServiceVersion")
        {
            println!("{name:28} not tried: a ClusterServiceVersion needs OLM");
            continue;
        }
        let result = install(binary, &file, &input, flags);
        tried += 1;
        passed += usize::from(result.is_ok());
        println!(
            "{name:28} {}",
            result.unwrap_or_else(|error| format!("FAILED: {error:#}"))
        );
    }
    println!(
        "{passed} of {tried} installs went in with nothing refused, and grant what their requests say."
    );
    ensure!(tried > 0 && passed == tried, "the corpus failed");
    Ok(())
}

fn install(binary: &Path, file: &Path, input: &[Object], flags: &[String]) -> Result<String> {
    let lab = Lab::start();
    let tenant = lab.user();
    let mut namespaces: BTreeSet<_> = input
        .iter()
        .filter_map(Object::namespace)
        .chain(SCOPE)
        .collect();
    namespaces.insert("elsewhere");
    for namespace in &namespaces {
        if lab
            .admin()
            .get(&format!("/api/v1/namespaces/{namespace}"))
            .status
            == 404
        {
            lab.create_namespace(namespace);
        }
    }
    for namespace in SCOPE {
        lab.grant(&tenant, namespace, "admin");
    }
    let catalog = add_prerequisites(&lab, input);

    let out = scratch_dir();
    let mut confine = tenant.client.command(binary);
    confine.arg("confine").arg(file).arg("--out").arg(&out);
    confine.args([
        "-n",
        SCOPE[0],
        "--namespaces",
        &SCOPE.join(","),
        "--image",
        "kube-corral",
    ]);
    let output = corral_testkit::run(confine.args(flags));
    ensure!(output.status.success(), "confine: {}", output.stderr);
    let request = fs::read_to_string(out.join("request.md"))?;

    let asked = apply(lab.admin(), &shell_blocks(&request, "What to apply"), &out)?;
    let next = output.stderr.lines().last().context("no next step")?;
    let applied = apply(&tenant.client, next, &out)?;
    let checked = rights::check(&lab, input, &catalog, &request, &namespaces)?;
    let verdict = output
        .stderr
        .lines()
        .find_map(|line| line.strip_prefix("Verdict: "))
        .context("no verdict")?;
    Ok(format!(
        "tenant {applied:3}, admin {asked:3}, {checked:5} rights checked; {verdict}"
    ))
}

/// Runs commands that apply files in `folder`, and returns how many objects went in.
fn apply(client: &Client, script: &str, folder: &Path) -> Result<usize> {
    let output = client.paste(script, folder);
    ensure!(output.status.success(), "{script}: {}", output.stderr);
    let lines = output.stdout.lines();
    Ok(lines
        .filter(|line| !line.ends_with("condition met"))
        .count())
}

/// Defines each kind that the install uses and expects of another add-on. Returns every resource
/// that the cluster will then have.
fn add_prerequisites(lab: &Lab, input: &[Object]) -> Catalog {
    let mut catalog = Catalog::builtin();
    for crd in input
        .iter()
        .filter(|object| object.kind() == "CustomResourceDefinition")
    {
        catalog.add_crd(crd.value());
    }
    for object in input {
        let (group, kind, api) = (object.group(), object.kind(), object.text_at("/apiVersion"));
        if catalog.by_kind(group, kind).is_some() {
            continue;
        }
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let crd = json!({
            "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
            "spec": {
                "group": group,
                "names": {"plural": plural, "kind": kind},
                "scope": if object.namespace().is_some() { "Namespaced" } else { "Cluster" },
                "versions": [{"name": api.rsplit('/').next(), "served": true, "storage": true, "schema": schema}],
            },
        });
        lab.admin()
            .post(
                "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
                &crd,
            )
            .ok();
        eventually("the kind is served", || {
            lab.admin()
                .get(&format!("/apis/{api}"))
                .text()
                .contains(&plural)
                .then_some(())
        });
        catalog.add_crd(&crd);
    }
    catalog
}
