//! One install, confined and applied on a cluster of its own by the commands that `confine` prints.

use std::{collections::BTreeSet, fs, path::Path};

use anyhow::{Context, Result, ensure};
use corral_manifest::{Object, yaml};
use corral_rbac::Catalog;
use corral_testkit::{Client, Lab, User, scratch_dir, shell_blocks};

use super::proof::{ELSEWHERE, Proof, Tally};
use super::{SCOPE, kinds, name_of, rights};

pub(super) struct Install {
    pub(super) lab: Lab,
    pub(super) request: String,
    pub(super) verdict: String,
    tenant: User,
    input: Vec<Object>,
    catalog: Catalog,
    /// The scope, the input's other namespaces, and one that it knows nothing of.
    namespaces: BTreeSet<String>,
    /// How many objects the tenant applied, and how many the admin did.
    counts: [usize; 2],
}

impl Install {
    pub(super) fn apply(binary: &Path, file: &Path, flags: &[String]) -> Result<Self> {
        let input = yaml::read(&name_of(file), &fs::read(file)?)?;
        // With this flag the server finds that a Service has no pod, and does not dial its address.
        let lab = Lab::with_flags(&["--enable-aggregator-routing"]);
        let tenant = lab.user();
        let named = input.iter().filter_map(Object::namespace);
        let namespaces =
            BTreeSet::from_iter(named.chain(SCOPE).chain([ELSEWHERE]).map(String::from));
        for namespace in &namespaces {
            let path = format!("/api/v1/namespaces/{namespace}");
            if lab.admin().get(&path).status == 404 {
                lab.create_namespace(namespace);
            }
        }
        for namespace in SCOPE {
            lab.grant(&tenant, namespace, "admin");
        }
        let catalog = kinds::add_prerequisites(&lab, &input);

        let out = scratch_dir();
        let mut confine = tenant.client.command(binary);
        confine.arg("confine").arg(file).arg("--out").arg(&out);
        confine.args(["-n", SCOPE[0], "--namespaces", &SCOPE.join(",")]);
        let output = corral_testkit::run(confine.args(["--image", "kube-corral"]).args(flags));
        ensure!(output.status.success(), "confine: {}", output.stderr);
        let request = fs::read_to_string(out.join("request.md"))?;
        let mut lines = output.stderr.lines();
        let verdict = lines.find_map(|line| line.strip_prefix("Verdict: "));

        let asked = apply(lab.admin(), &shell_blocks(&request, "What to apply"), &out)?;
        let applied = apply(&tenant.client, lines.last().context("no next step")?, &out)?;
        Ok(Self {
            verdict: verdict.context("no verdict")?.into(),
            counts: [applied, asked],
            lab,
            request,
            tenant,
            input,
            catalog,
            namespaces,
        })
    }

    /// Requires that the request and the verdict are true. The last part of the result is a summary.
    pub(super) fn prove(&self) -> Result<(Proof<'_>, Tally, String)> {
        let Self {
            lab,
            input,
            namespaces,
            verdict,
            ..
        } = self;
        let checked = rights::check(lab, input, &self.catalog, &self.request, namespaces)?;
        let proof = Proof::prepare(lab, &self.tenant, input, namespaces)?;
        let tally = proof.try_forbidden();
        tally.check(verdict)?;
        let needed = proof.check_needed()?;
        proof.check_bystanders()?;
        let ([applied, asked], by_rbac) = (self.counts, tally.refused_by_rbac);
        let (by_guards, open) = (tally.refused_by_guards.len(), tally.allowed.len());
        let summary = format!(
            "tenant {applied:3}, admin {asked:3}, {checked:5} rights; refused by RBAC {by_rbac:4}, by guards {by_guards:3}, not at all {open:3}; {needed:3} needed writes; {verdict}"
        );
        Ok((proof, tally, summary))
    }
}

/// Runs commands that apply files in `folder`, and returns how many objects went in.
fn apply(client: &Client, script: &str, folder: &Path) -> Result<usize> {
    let output = client.paste(script, folder);
    ensure!(output.status.success(), "{script}: {}", output.stderr);
    let lines = output
        .stdout
        .lines()
        .filter(|line| !line.ends_with("condition met"));
    Ok(BTreeSet::from_iter(lines.filter(|line| !line.ends_with("(server dry run)"))).len())
}
