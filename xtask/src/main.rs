//! `cargo xtask`: the project's own tasks, a file for each.

mod bench;
mod chaos;
mod compat;
mod corpus;
mod demo;
mod dist;
mod fuzz;
mod image;
mod stay;
mod test;
mod try_install;
mod verdicts;
mod workspace;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run every lint and test
    Test(test::Args),
    /// Show a stock controller failing on namespace rights, then working through kube-corral
    Demo(demo::Args),
    /// Confine an install, run it in real pods from your own binaries, and stay up
    Try(try_install::Args),
    /// Measure a release build beside the alternatives
    Bench(bench::Args),
    /// Write every file of a release
    Dist(dist::Args),
    /// Run the fuzz targets, one at a time
    Fuzz(fuzz::Args),
    /// Run real informers through faults, or stock controllers through changes of scope
    Chaos(chaos::Args),
    /// Write the sidecar's OCI image, and push it to a registry
    Image(image::Args),
    /// Run the slower clients, and the cluster tests on several Kubernetes releases
    Compat(compat::Args),
    /// Confine each install in a folder, and apply it to a real server
    Corpus(corpus::Args),
    /// Write the table of docs/operators.md from the installs in some folders
    Verdicts(verdicts::Args),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Test(args) => test::run(&args),
        Task::Corpus(args) => corpus::run(&args),
        Task::Verdicts(args) => verdicts::run(&args),
        Task::Demo(args) => demo::run(&args),
        Task::Try(args) => try_install::run(&args),
        Task::Bench(args) => bench::run(&args),
        Task::Dist(args) => dist::run(&args),
        Task::Fuzz(args) => fuzz::run(&args),
        Task::Chaos(args) => chaos::run(&args),
        Task::Image(args) => image::run(&args),
        Task::Compat(args) => compat::run(&args),
    }
}
