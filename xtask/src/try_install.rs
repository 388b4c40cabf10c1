//! `cargo xtask try`: any install, confined and running in real pods, from binaries that you give.
//!
//! The node has no network, so each image that the install uses is packed from files on this machine.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use corral_manifest::yaml;
use corral_testkit::{Image, Node, User, eventually, scratch_dir, scratch_file, shell_blocks};
use serde_json::Value;

use crate::stay;
use crate::workspace::given_or_debug_build;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The install's manifests, in one file
    install: PathBuf,
    /// Pack a program into the image of this name, at PATH or else in /usr/bin; repeatable. An
    /// image's first program is its entrypoint
    #[arg(long, value_name = "IMAGE=FILE[:PATH]", value_parser = Content::parse)]
    program: Vec<Content>,
    /// Pack a file or a folder into an image too; repeatable
    #[arg(long, value_name = "IMAGE=FILE:PATH", value_parser = Content::parse)]
    data: Vec<Content>,
    /// The namespace to install into
    #[arg(short, long, default_value = "ops")]
    namespace: String,
    /// The scope. Each namespace is created, and the tenant is its admin
    #[arg(long, value_delimiter = ',', default_value = "team-a,team-b")]
    namespaces: Vec<String>,
    /// Use this kube-corral, without building one
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// More flags for `kube-corral confine`
    #[arg(last = true)]
    confine: Vec<String>,
}

/// A file of this machine, and its place in an image.
#[derive(Clone)]
struct Content {
    image: String,
    file: PathBuf,
    path: PathBuf,
}

impl Content {
    fn parse(text: &str) -> Result<Self> {
        let (image, file) = text.split_once('=').context("it must start with IMAGE=")?;
        ensure!(
            !image.contains('@'),
            "name the image by a tag, since its digest will differ"
        );
        let (file, path) = match file.split_once(':') {
            Some((file, path)) => (file, path.into()),
            None => (file, Image::usual_path(file.as_ref())),
        };
        ensure!(
            path.is_absolute(),
            "the path in the image must start with /"
        );
        Ok(Self {
            image: in_full(image),
            file: file.into(),
            path,
        })
    }
}

pub(crate) fn run(args: &Args) -> Result<()> {
    Node::check_host().map_err(|reason| anyhow!("cannot run a node: {reason}"))?;
    let images = pack(args)?;
    let install = never_pulling(&args.install, &images)?;
    let binary = given_or_debug_build(args.binary.as_deref())?;

    eprintln!("Starting a node.");
    let node = Node::start();
    for (name, image) in &images {
        node.load(name, image);
    }
    let tenant = set_up(&node, args)?;
    let (out, mut confine) = (scratch_dir(), tenant.client.command(&binary));
    confine.arg("confine").arg(install).arg("--out").arg(&out);
    confine.args(["-n", &args.namespace, "--image", &node.image_of(&binary)]);
    confine.args(["--namespaces", &args.namespaces.join(",")]);
    ensure!(
        confine.args(&args.confine).status()?.success(),
        "confine failed"
    );
    apply(&node, &tenant, &out)?;

    println!(
        "\nThe install is applied, from {}. In another terminal:",
        out.display()
    );
    stay::print_access(&binary, &node.lab, &tenant);
    println!("  kubectl get pods -n {}", args.namespace);
    stay::until_enter()
}

fn pack(args: &Args) -> Result<BTreeMap<String, Image>> {
    let mut images = BTreeMap::<String, Image>::new();
    for Content { image, file, path } in &args.program {
        let packed = match images.remove(image) {
            Some(packed) => packed.with_program(file, path),
            None => Image::with_entrypoint(file, path),
        };
        images.insert(image.clone(), packed?);
    }
    for Content { image, file, path } in &args.data {
        let packed = images
            .remove(image)
            .with_context(|| format!("{image} needs a --program too"))?;
        images.insert(image.clone(), packed.with_data(file, path)?);
    }
    Ok(images)
}

/// A copy of the install in which no container would pull. It warns of each image that is missing.
fn never_pulling(install: &Path, images: &BTreeMap<String, Image>) -> Result<PathBuf> {
    let name = install.display().to_string();
    let text = fs::read(install).with_context(|| format!("cannot read {name}"))?;
    let mut objects = yaml::read(&name, &text)?;
    for object in objects.iter_mut().filter(|object| !object.is_crd()) {
        object.edit(|value| {
            each_container(value, &mut |container| {
                let image = in_full(container["image"].as_str().unwrap_or_default());
                if !images.contains_key(&image) {
                    eprintln!("warning: no --program is for {image}, so its pods will not start");
                }
                container["imagePullPolicy"] = "Never".into();
            });
        });
    }
    Ok(scratch_file("install.yaml", yaml::write(&objects)))
}

fn each_container(value: &mut Value, change: &mut impl FnMut(&mut Value)) {
    for (key, field) in value.as_object_mut().into_iter().flatten() {
        match (key.as_str(), field) {
            ("containers" | "initContainers", Value::Array(containers)) => {
                let named = containers.iter_mut().filter(|one| one["image"].is_string());
                named.for_each(&mut *change);
            }
            (_, field) => each_container(field, change),
        }
    }
}

/// An image's name with the registry and the tag that a container runtime would assume.
fn in_full(image: &str) -> String {
    let is_host = |part: &str| part.contains(['.', ':']) || part == "localhost";
    let prefix = match image.split_once('/') {
        Some((first, _)) if is_host(first) => "",
        Some(_) => "docker.io/",
        None => "docker.io/library/",
    };
    let has_tag = image
        .rsplit('/')
        .next()
        .is_some_and(|last| last.contains(':'));
    format!("{prefix}{image}{}", if has_tag { "" } else { ":latest" })
}

fn set_up(node: &Node, args: &Args) -> Result<User> {
    let (lab, tenant) = (&node.lab, node.lab.user());
    for name in args.namespaces.iter().chain([&args.namespace]) {
        let namespace = serde_json::json!({"metadata": {"name": name}});
        let reply = lab.admin().post("/api/v1/namespaces", &namespace);
        ensure!(
            matches!(reply.status, 201 | 409),
            "cannot create a namespace: {}",
            reply.json()["message"]
        );
        lab.grant(&tenant, name, "admin");
    }
    Ok(tenant)
}

/// The admin follows the request, and the tenant applies the rest.
fn apply(node: &Node, tenant: &User, out: &Path) -> Result<()> {
    let request = fs::read_to_string(out.join("request.md"))?;
    let applied = node
        .lab
        .admin()
        .paste(&shell_blocks(&request, "What to apply"), out);
    print!("{}", applied.stdout);
    ensure!(
        applied.status.success(),
        "the admin's part failed:\n{}",
        applied.stderr
    );
    // The server's authorizer hears of new roles a moment after they are stored.
    let mut retries = 0..5;
    let applied = eventually("the tenant's part", || {
        let applied = tenant.client.paste("kubectl apply -f tenant.yaml", out);
        (applied.status.success() || retries.next().is_none()).then_some(applied)
    });
    print!("{}", applied.stdout);
    ensure!(
        applied.status.success(),
        "the tenant's part failed:\n{}",
        applied.stderr
    );
    Ok(())
}
