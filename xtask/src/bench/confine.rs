//! `confine` on large generated installs, beside kubectl merely reading the same file.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Result, ensure};
use corral_testkit::{Tool, scratch_dir, scratch_file, tool};
use wait4::Wait4;

const SAMPLE: &str = include_str!("../../../crates/cli/tests/fixtures/widget-operator.yaml");
const ROUNDS: usize = 3;
/// Each shape by the fields in each CRD's schema. The bytes of large charts are nearly all schemas.
const SHAPES: [(&str, usize); 2] = [("schemas", 1000), ("small objects", 0)];

pub(super) fn report(binary: &Path) -> Result<()> {
    println!(
        "| Input | MB | Operators | Seconds | CPU seconds | Peak MiB | CPU beside kubectl reading it |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    let dir = scratch_dir();
    let (input, out) = (dir.join("in.yaml"), dir.join("out"));
    for (shape, fields) in SHAPES {
        for megabytes in [1, 10, 20] {
            let operators = generate(&input, fields, megabytes * 1_000_000)?;
            let mut confine = Command::new(binary);
            confine.args("confine --offline -n ops --namespaces a,b --image corral".split(' '));
            let [wall, cpu, peak] = best(confine.arg(&input).arg("--out").arg(&out), &out)?;
            let mut kubectl = Command::new(tool(Tool::Kubectl));
            kubectl.env("KUBECONFIG", scratch_file("empty", ""));
            let [_, theirs, _] = best(
                kubectl
                    .args("label --local -o name absent- -f".split(' '))
                    .arg(&input),
                &out,
            )?;
            println!(
                "| {shape} | {megabytes} | {operators} | {wall:.2} | {cpu:.2} | {peak:.0} | {:.2}× |",
                cpu / theirs
            );
        }
    }
    Ok(())
}

/// Writes copies of the sample operator, each under its own names, and returns how many.
fn generate(path: &Path, fields: usize, bytes: usize) -> Result<usize> {
    let field = |n| {
        format!(
            "            field{n}:\n              description: |-\n                What this field is for, at the length that generated schemas go to,\n                and what happens when it is left out.\n              type: string\n"
        )
    };
    let properties: String = (0..fields).map(field).collect();
    let schema = format!("\n          type: object\n          properties:\n{properties}");
    let operator = SAMPLE.replace(
        " {type: object, x-kubernetes-preserve-unknown-fields: true}\n",
        &schema,
    );
    let copies = bytes.div_ceil(operator.len());
    let mut file = BufWriter::new(File::create(path)?);
    for n in 0..copies {
        writeln!(
            file,
            "---\n{}",
            operator
                .replace("widget", &format!("w{n}x"))
                .replace("Widget", &format!("W{n}x"))
        )?;
    }
    file.flush()?;
    Ok(copies)
}

/// The least seconds, CPU seconds and peak MiB over a few runs, each with no `out` folder.
fn best(command: &mut Command, out: &Path) -> Result<[f64; 3]> {
    let mut best = [f64::MAX; 3];
    for _ in 0..ROUNDS {
        if out.exists() {
            fs::remove_dir_all(out)?;
        }
        let start = Instant::now();
        let ended = command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?
            .wait4()?;
        ensure!(ended.status.success(), "{command:?} failed");
        let usage = ended.rusage;
        let figures = [
            start.elapsed().as_secs_f64(),
            (usage.utime + usage.stime).as_secs_f64(),
            usage.maxrss as f64 / f64::from(1 << 20),
        ];
        best = std::array::from_fn(|index| best[index].min(figures[index]));
    }
    Ok(best)
}
