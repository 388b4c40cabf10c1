//! `krm`: a kustomize function. Its settings are `confine`'s flags, parsed by the same code.

use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Parser;
use corral_manifest::{Object, yaml};
use serde_json::{Value, json};

use crate::commands::confine::{RewriteArgs, output};

const API_VERSION: &str = "kube-corral/v1";

#[derive(Parser)]
struct Spec {
    #[arg(long)]
    part: Option<Part>,
    #[arg(long)]
    out: Option<PathBuf>,
    #[command(flatten)]
    rewrite: RewriteArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    Tenant,
    Admin,
}

pub(crate) async fn run() -> Result<ExitCode> {
    ensure!(
        !io::stdin().is_terminal(),
        "krm is run by kustomize, and reads a ResourceList from standard input"
    );
    let mut text = String::new();
    io::stdin()
        .take(yaml::MAX_BYTES as u64 + 1)
        .read_to_string(&mut text)
        .context("cannot read standard input")?;
    let (items, config) = yaml::read_resource_list("(ResourceList)", &text)?;
    let spec = parse(&config)?;
    ensure!(
        !items.is_empty(),
        "the input is empty: the ResourceList has no items"
    );
    let Some(mut confined) = super::rewrite(&spec.rewrite, &items).await? else {
        return Ok(ExitCode::from(1));
    };
    let part = match spec.part {
        Some(Part::Admin) => &confined.admin,
        None if !confined.admin.is_empty() => {
            bail!(
                "{} objects need an admin; build with `part: admin` in the function's spec for those, and `part: tenant` for the rest",
                confined.admin.len()
            )
        }
        Some(Part::Tenant) | None => &confined.tenant,
    };
    let items: Vec<_> = part.iter().map(Object::value).collect();
    let list =
        json!({"apiVersion": "config.kubernetes.io/v1", "kind": "ResourceList", "items": items});
    if let Some(dir) = &spec.out {
        output::write_dir(dir, &mut confined, Vec::new())?;
    }
    crate::stdout::manifests(&yaml::to_string(&list))?;
    Ok(ExitCode::SUCCESS)
}

fn parse(config: &Value) -> Result<Spec> {
    let spec = config["spec"]
        .as_object()
        .filter(|_| config["apiVersion"] == API_VERSION && config["kind"] == "Confine");
    let spec = spec.with_context(|| {
        format!("functionConfig must have apiVersion {API_VERSION}, kind Confine, and a spec")
    })?;
    let mut words = vec!["krm".to_owned()];
    for (key, setting) in spec {
        let flag: String = key
            .chars()
            .flat_map(|c| {
                c.is_ascii_uppercase()
                    .then_some('-')
                    .into_iter()
                    .chain([c.to_ascii_lowercase()])
            })
            .collect();
        for value in setting
            .as_array()
            .map_or(std::slice::from_ref(setting), Vec::as_slice)
        {
            match value {
                Value::Null | Value::Bool(false) => {}
                Value::Bool(true) => words.push(format!("--{flag}")),
                Value::String(text) => words.push(format!("--{flag}={text}")),
                _ => bail!("spec.{key} must be a string, a list of strings, or true"),
            }
        }
    }
    Spec::try_parse_from(words).map_err(|error| {
        let text = error.to_string();
        let cause = text
            .split("\nUsage:")
            .next()
            .unwrap_or_default()
            .trim_start_matches("error: ");
        anyhow!(
            "each key of the function's spec is a flag of confine: {}",
            cause.trim_end()
        )
    })
}
