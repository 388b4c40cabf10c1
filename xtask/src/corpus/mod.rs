//! Real installs, each confined and applied on a cluster of its own: the admin follows
//! `request.md`, a namespace admin applies `tenant.yaml`, and the server says what each account got.
//! Then [`proof`] holds the verdict against the requests that it rules out.

mod audit;
mod install;
mod kinds;
mod proof;
mod rights;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    sync::Mutex,
};

use anyhow::{Context, Result, anyhow, ensure};
use corral_manifest::{items, yaml};
use corral_testkit::eventually;

use self::install::Install;
use crate::workspace::{root, test_build};

const SCOPE: [&str; 3] = ["ops", "team-a", "team-b"];
/// How many clusters run at a time. Each spends about half of its time waiting.
const CLUSTERS: usize = 3;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Folders of installs, one YAML file each, rendered for the namespace ops
    #[arg(required = true)]
    dirs: Vec<PathBuf>,
    /// Try only the install with this name, which is its file's without the extension; repeatable
    #[arg(long, value_name = "NAME")]
    only: Vec<String>,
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
    let [plain, csv, guarded] = [
        "widget-operator.yaml",
        "widget-operator.csv.yaml",
        "gadget-operator.yaml",
    ]
    .map(|name| root().join("crates/cli/tests/fixtures").join(name));
    audit::check(&binary, &[plain.clone(), csv].into())?;
    install_all(&binary, &[plain].into(), &[])?;
    fails_without_guards(&binary, &guarded)
}

/// Proves an install that has every kind of guard, and then requires that the proof fails without
/// them: each request that a guard refused must pass.
fn fails_without_guards(binary: &Path, file: &Path) -> Result<()> {
    let install = Install::apply(binary, file, &[])?;
    rights::check_wording(&install.request)?;
    let (proof, with_guards, summary) = install.prove()?;
    println!("{:28} {summary}", name_of(file));
    let (admin, guards) = (install.lab.admin(), "?labelSelector=kube-corral/guard");
    let path = |resource| format!("/apis/admissionregistration.k8s.io/v1/{resource}{guards}");
    // Two accounts' guards on the scope refuse the same requests, so it is their kinds that count.
    let kind = |name: &str| name.split('.').next().map(String::from);
    let used = BTreeSet::from_iter(
        with_guards
            .refused_by_guards
            .iter()
            .map(|(_, name)| kind(name)),
    );
    for policy in items(&admin.get(&path("validatingadmissionpolicies")).ok()["items"]) {
        let name = policy["metadata"]["name"].as_str().unwrap_or_default();
        let is_guard = policy["metadata"]["labels"]["kube-corral/install"].is_string();
        ensure!(
            !is_guard || used.contains(&kind(name)),
            "no attempt was refused by {name}"
        );
    }
    admin
        .delete(&path("validatingadmissionpolicybindings"))
        .ok();
    let without = eventually("the guards are gone", || {
        Some(proof.try_forbidden()).filter(|tally| tally.refused_by_guards.is_empty())
    });
    ensure!(
        without.check(&install.verdict).is_err(),
        "the proof passes without the guards"
    );
    let guarded = with_guards
        .refused_by_guards
        .into_iter()
        .map(|(case, _)| case);
    let idle = BTreeSet::from_iter(guarded.filter(|case| !without.allowed.contains(case)));
    ensure!(
        idle.is_empty(),
        "these fail without the guards too:{}",
        proof::sample(&idle)
    );
    println!(
        "Without its guards the proof fails: {} forbidden requests pass.",
        without.allowed.len()
    );
    Ok(())
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let mut files = BTreeSet::new();
    for dir in &args.dirs {
        for entry in fs::read_dir(dir).with_context(|| format!("cannot read {}", dir.display()))? {
            files.insert(entry?.path());
        }
    }
    files.retain(|path| {
        path.extension()
            .is_some_and(|found| found == "yaml" || found == "yml")
    });
    for name in &args.only {
        ensure!(
            files.iter().any(|file| name_of(file) == *name),
            "no install is called {name}"
        );
    }
    files.retain(|file| args.only.is_empty() || args.only.contains(&name_of(file)));
    let binary = args.binary.clone().map_or_else(test_build, Ok)?;
    audit::check(&binary, &files)?;
    audit::wildcard_csv(&binary, &files)?;
    if args.audit_only {
        return Ok(());
    }
    install_all(&binary, &files, &args.flags)
}

fn install_all(binary: &Path, files: &BTreeSet<PathBuf>, flags: &[String]) -> Result<()> {
    let results = for_each(files, |file| {
        let name = name_of(file);
        let input = yaml::read(&name, &fs::read(file)?)?;
        if input
            .iter()
            .any(|object| object.kind() == "ClusterServiceVersion")
        {
            println!("{name:28} not tried: a ClusterServiceVersion needs OLM");
            return Ok(None);
        }
        let install = Install::apply(binary, file, flags)?;
        let (proof, _, summary) = install.prove()?;
        proof.check_deletion()?;
        println!("{name:28} {summary}");
        Ok(Some(install.verdict))
    });
    let (mut verdicts, mut failed) = (BTreeMap::<_, usize>::new(), 0);
    for result in results {
        match result {
            Ok(verdict) => verdict
                .into_iter()
                .for_each(|one| *verdicts.entry(one).or_default() += 1),
            Err(_) => failed += 1,
        }
    }
    let passed: usize = verdicts.values().sum();
    println!(
        "{passed} of {} installs went in with nothing refused, grant what their requests say, and keep to their verdicts.",
        passed + failed
    );
    for (verdict, count) in verdicts {
        println!("{count:5}  {verdict}");
    }
    ensure!(passed > 0 && failed == 0, "the corpus failed");
    Ok(())
}

/// Runs `job` on a few files at a time, and prints each failure. The lab fails by a panic, which
/// ends only that file's job.
fn for_each<T: Send>(
    files: &BTreeSet<PathBuf>,
    job: impl Fn(&Path) -> Result<T> + Sync,
) -> Vec<Result<T>> {
    let queue = Mutex::new(files.iter());
    let next = || queue.lock().expect("no panic").next();
    let attempt = |file: &PathBuf| {
        let result = std::thread::scope(|thread| thread.spawn(|| job(file)).join());
        let result = result.unwrap_or_else(|_| Err(anyhow!("see the panic above")));
        result.inspect_err(|error| println!("{:28} FAILED: {error:#}", name_of(file)))
    };
    std::thread::scope(|threads| {
        let work = || Vec::from_iter(std::iter::from_fn(next).map(attempt));
        let workers = [(); CLUSTERS].map(|()| threads.spawn(work));
        (workers.into_iter())
            .flat_map(|worker| worker.join().expect("no panic"))
            .collect()
    })
}

fn name_of(file: &Path) -> String {
    file.file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}
