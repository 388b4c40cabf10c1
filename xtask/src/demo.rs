//! The main job, acted out on real clusters. Every line of output comes from a real run.

mod confine;
mod operator;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use corral_testkit::{Lab, Node, Process, Tool, User, objects_in, tool, workload_controller};

use crate::stay;
use crate::workspace::{given_or_debug_build, test_build};

const OURS: [&str; 2] = ["team-a", "team-b"];
const THEIRS: &str = "someone-else";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Leave the clusters and their controllers running until Enter or Ctrl-C
    #[arg(long)]
    keep: bool,
    /// Show this binary, without building one
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    tell(&given_or_debug_build(args.binary.as_deref())?, args.keep)
}

/// The demo asserts what it shows, so it is a test too.
pub(crate) fn test() -> Result<()> {
    eprintln!("==> the demo");
    tell(&test_build()?, false)
}

fn tell(binary: &Path, keep: bool) -> Result<()> {
    println!("Starting etcd and kube-apiserver on loopback.");
    let lab = Lab::start();
    let tenant = set_up(&lab);

    println!("\n1. Alone, a stock kube-controller-manager cannot start its work.");
    controller_alone(&lab, &tenant);

    println!("\n2. Through kube-corral, the same program with the same rights works.");
    println!(
        "$ kube-corral run --namespaces team-a,team-b -- kube-controller-manager --kubeconfig {{kubeconfig}} …"
    );
    let mut controller =
        Process::spawn(corralled(binary, &tenant).args(workload_controller("{kubeconfig}")));
    controller.until("four pods", |_| (pods(&lab).len() >= 4).then_some(()));
    println!("Pods in the whole cluster: {}", pods(&lab).join(", "));

    println!("\n3. So does kubectl.");
    println!("$ kubectl get pods -A");
    print!("{}", tenant.client.kubectl(&["get", "pods", "-A"]).stderr);
    println!("$ kube-corral run --namespaces team-a,team-b -- kubectl get pods -A");
    let mut kubectl = corralled(binary, &tenant);
    kubectl.arg(tool(Tool::Kubectl)).args(["get", "pods", "-A"]);
    print!("{}", corral_testkit::run(&kubectl).success());
    println!("(They stay Pending: this cluster has no nodes.)");

    let node = match Node::check_host() {
        Ok(()) => Ok(operator::start_node(binary)?),
        Err(reason) => Err(reason),
    };
    let second = node.as_ref().map_or(&lab, |node| &node.lab);
    let installer = confine::story(second, binary)?;
    match &node {
        Ok(node) => operator::story(node),
        Err(reason) => println!(
            "\nNOT RUN: the last step, which runs the operators in real pods, because {reason}."
        ),
    }

    if keep {
        println!("\nEverything is still running. In another terminal:");
        stay::print_access(binary, &lab, &tenant);
        println!("  kube-corral run --namespaces team-a,team-b -- kubectl get pods -A --watch");
        println!("Or, as the tenant who installed into blue-ops:");
        stay::print_access(binary, second, &installer);
        stay::until_enter()?;
    }
    Ok(())
}

fn set_up(lab: &Lab) -> User {
    let (tenant, role) = (lab.user(), lab.workload_controller_role());
    for namespace in OURS.into_iter().chain([THEIRS]) {
        lab.create_namespace(namespace);
        lab.create_deployment(namespace, "web");
    }
    for namespace in OURS {
        lab.grant(&tenant, namespace, &role);
        lab.grant(&tenant, namespace, "admin");
    }
    println!("team-a, team-b and {THEIRS} each hold a Deployment of two pods.");
    println!("The tenant has RoleBindings in team-a and team-b, and no other right.");
    tenant
}

fn controller_alone(lab: &Lab, tenant: &User) {
    println!("$ kube-controller-manager --controllers=deployment,replicaset …");
    let line = workload_controller(&tenant.client.kubeconfig().to_string_lossy());
    let mut controller = Process::spawn(Command::new(&line[0]).args(&line[1..]));
    let complaint = controller.until("its complaint", |controller| {
        let log = controller.stderr().replace('\\', "");
        let rest = &log[log.find("deployments.apps is forbidden")?..];
        Some(
            rest.split_inclusive("at the cluster scope")
                .next()?
                .to_owned(),
        )
    });
    println!(
        "{complaint}\nPods in the whole cluster: {}",
        pods(lab).len()
    );
}

fn corralled(binary: &Path, tenant: &User) -> Command {
    let mut command = tenant.client.command(binary);
    command.args(["run", "--namespaces", &OURS.join(","), "--"]);
    command
}

fn pods(lab: &Lab) -> Vec<String> {
    objects_in(&lab.admin().get("/api/v1/pods").ok())
}
