//! `cargo xtask dist`: every file of a release, in one folder. The same binaries always give the
//! same bytes, and the checksums are written last, so a folder that has them is whole.

mod check;
mod default_image;
mod krew;
mod licences;
mod platform;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use corral_testkit::{Archive, gzip, scratch_dir, sha256};

use self::platform::Build;
use crate::workspace::{VERSION, release_build, root, test_build_with};

const CHECKSUMS: &str = "SHA256SUMS";
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "kube-corral.bash"),
    ("zsh", "_kube-corral"),
    ("fish", "kube-corral.fish"),
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Pack this binary in place of a new release build; repeatable. One must be for this machine
    #[arg(long = "binary", value_name = "TARGET=FILE")]
    builds: Vec<Build>,
    /// Where the files will be published, for the krew manifest [default: it names them alone]
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The folder to write
    #[arg(long, value_name = "DIR", default_value = "target/dist")]
    out: PathBuf,
    /// Then unpack and use each file, the binary against a real control plane
    #[arg(long)]
    check: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let mut builds = args.builds.clone();
    if builds.is_empty() {
        builds.push(Build::native(release_build()?)?);
    }
    write(&builds, args.base_url.as_deref(), &args.out)?;
    if args.check {
        let build = native(&builds)?;
        check::everything(&args.out, build)?;
        let image = std::env::var(default_image::VARIABLE).unwrap_or_default();
        if !image.is_empty() {
            default_image::check(&build.binary, &image)?;
        }
    }
    println!("{}", args.out.display());
    Ok(())
}

/// Packs and checks the tests' binary. It is given a default image, as a release is, for which
/// only its own crate is compiled again.
pub(crate) fn test(run_the_image: bool) -> Result<()> {
    let image = "registry.example.com/kube-corral:built-in";
    let built = test_build_with(&[(default_image::VARIABLE, image)])?;
    // Its debug information would take a minute to compress.
    let binary = scratch_dir().join("kube-corral");
    output(Command::new("strip").arg(built).arg("-o").arg(&binary))?;
    let (builds, out) = ([Build::native(binary)?], scratch_dir());
    default_image::check(&builds[0].binary, image)?;
    write(&builds, None, &out)?;
    match run_the_image {
        true => check::everything(&out, &builds[0]),
        false => check::all_but_the_image(&out, &builds[0]),
    }
}

fn write(builds: &[Build], base_url: Option<&str>, out: &Path) -> Result<()> {
    let mut files = BTreeMap::new();
    let manual = manual(&native(builds)?.binary)?;
    for build in builds {
        let archive = archive(build, &manual);
        let archive = archive.with_context(|| format!("cannot pack {}", build.binary.display()))?;
        let repeated = files.insert(build.archive_name(), archive).is_some();
        ensure!(!repeated, "there are two binaries for {}", build.target);
        if build.os == "linux" {
            files.insert(build.image_name(), image(&build.binary)?);
        }
    }
    let manifest = krew::manifest(builds, &files, base_url);
    files.insert(krew::FILE.into(), manifest.into());
    files.insert(chart_name(), helm_package("chart", "Chart.yaml")?);
    files.insert(plugin_name(), helm_package("helm-plugin", "plugin.yaml")?);
    save(&files, out).with_context(|| format!("cannot write {}", out.display()))
}

fn save(files: &BTreeMap<String, Vec<u8>>, out: &Path) -> Result<()> {
    fs::create_dir_all(out)?;
    // An earlier run's files would be published along with these.
    if let Ok(earlier) = fs::read_to_string(out.join(CHECKSUMS)) {
        fs::remove_file(out.join(CHECKSUMS))?;
        for entry in fs::read_dir(out)? {
            let entry = entry?;
            if earlier.contains(&format!("  {}\n", entry.file_name().display())) {
                fs::remove_file(entry.path())?;
            }
        }
    }
    let mut sums = String::new();
    for (name, bytes) in files {
        fs::write(out.join(name), bytes)?;
        eprintln!("{:>6.1} MB  {name}", bytes.len() as f64 / 1e6);
        sums += &format!("{}  {name}\n", sha256(bytes));
    }
    Ok(fs::write(out.join(CHECKSUMS), sums)?)
}

fn native(builds: &[Build]) -> Result<&Build> {
    let found = builds.iter().find(|build| build.is_native());
    found.context("no binary is for this machine, and one must run to write the man pages")
}

/// A folder with the completions and the man pages, as the binary writes them.
fn manual(binary: &Path) -> Result<PathBuf> {
    let version = output(Command::new(binary).arg("--version"))?;
    ensure!(
        version.trim() == format!("kube-corral {VERSION}"),
        "{} is {version:?}, and this checkout is of {VERSION}",
        binary.display()
    );
    let folder = scratch_dir();
    fs::create_dir(folder.join("completions"))?;
    for (shell, name) in COMPLETIONS {
        let script = output(Command::new(binary).args(["completions", shell]))?;
        fs::write(folder.join("completions").join(name), script)?;
    }
    output(
        Command::new(binary)
            .args(["man", "--out"])
            .arg(folder.join("man/man1")),
    )?;
    Ok(folder)
}

fn archive(build: &Build, manual: &Path) -> Result<Vec<u8>> {
    let (mut archive, top) = (Archive::default(), PathBuf::from(build.name()));
    archive.program(top.join("kube-corral"), &build.binary)?;
    archive.copy(&top, manual)?;
    for name in [
        "LICENSE",
        "README.md",
        "ARCHITECTURE.md",
        "SECURITY.md",
        "docs",
    ] {
        archive.copy(top.join(name), &root().join(name))?;
    }
    archive.file(top.join(licences::FILE), licences::notices(&build.target)?);
    Ok(gzip(&archive.tar()?)?)
}

fn image(binary: &Path) -> Result<Vec<u8>> {
    let (mut archive, layout) = (Archive::default(), scratch_dir());
    crate::image::pack(binary, &layout)?;
    archive.copy("", &layout)?;
    Ok(archive.tar()?)
}

fn chart_name() -> String {
    format!("kube-corral-chart-{VERSION}.tgz")
}

/// Helm takes a plugin's folder in the archive to be this name without its version.
fn plugin_name() -> String {
    format!("kube-corral-{VERSION}.tgz")
}

/// A folder of `deploy` as Helm packs it. Its file `manifest` must state our version.
fn helm_package(folder: &str, manifest: &str) -> Result<Vec<u8>> {
    let source = root().join("deploy").join(folder);
    let path = source.join(manifest);
    let text =
        fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
    for (key, value) in text.lines().filter_map(|line| line.split_once(": ")) {
        ensure!(
            !matches!(key, "version" | "appVersion") || value.trim_matches('"') == VERSION,
            "{}: set {key} to {VERSION}, the version of this checkout",
            path.display()
        );
    }
    let mut archive = Archive::default();
    archive.copy("kube-corral", &source)?;
    Ok(gzip(&archive.tar()?)?)
}

/// The standard output of `command`, which must succeed.
fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(String::from_utf8(output.stdout)?)
}
