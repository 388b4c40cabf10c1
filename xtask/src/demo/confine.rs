//! An operator that asks for the whole cluster, installed by two namespace admins side by side.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use corral_testkit::{Client, Lab, Output, Pod, Tool, User, eventually_eq, run, scratch_dir, tool};
use serde_json::json;

const FLAGS: &str = "--image registry.example/kube-corral --out confined";

/// A namespace admin, in a folder that holds the operator's manifests.
struct Installer<'a> {
    lab: &'a Lab,
    binary: &'a Path,
    user: User,
    /// She installs into the first.
    namespaces: [&'static str; 2],
    folder: PathBuf,
}

pub(super) fn story(lab: &Lab, binary: &Path) -> Result<()> {
    let kubectl = tool(Tool::Kubectl);
    let blue = Installer::new(lab, binary, ["blue-ops", "blue-apps"])?;
    println!("\n4. A namespace admin cannot install an operator that asks for the whole cluster.");
    blue.show(
        &blue.user.client,
        &kubectl,
        "apply -n blue-ops -f widgets.yaml --dry-run=server",
        false,
    );

    println!("\n5. She confines it, and sends the admin a short request.");
    blue.corral(&format!(
        "confine widgets.yaml -n blue-ops --namespaces blue-apps {FLAGS}"
    ));
    println!(
        "$ cat confined/request.md\n{}",
        fs::read_to_string(blue.folder.join("confined/request.md"))?
    );

    println!("6. The admin applies that, and she applies the rest.");
    blue.show(lab.admin(), &kubectl, "apply -f confined/admin.yaml", true);
    blue.show(
        &blue.user.client,
        &kubectl,
        "apply -f confined/tenant.yaml",
        true,
    );

    println!("\n7. Another tenant installs the same operator, as a Helm release.");
    let green = Installer::new(lab, binary, ["green-ops", "green-apps"])?;
    green.corral(&format!(
        "export chart widgets.yaml -n green-ops --namespaces green-apps {FLAGS}"
    ));
    green.show(lab.admin(), &kubectl, "apply -f confined/admin.yaml", true);
    green.show(
        &green.user.client,
        &tool(Tool::Helm3),
        "install widgets confined/chart -n green-ops",
        true,
    );

    println!(
        "\n8. Each pod, acted out, lists the Secrets of the whole cluster and gets its own tenant's."
    );
    blue.run_pod(&kubectl);
    green.run_pod(&kubectl);

    println!("\n9. Going around the sidecar gives less, never more.");
    let account = lab.service_account("blue-ops", "widgets");
    blue.show(
        &account.client,
        &kubectl,
        "get secrets -n green-apps",
        false,
    );

    println!(
        "\n10. Had a cluster-wide binding been left over from an earlier install, doctor would say so."
    );
    let leftover = lab.grant_cluster(&account, &lab.reader_role(&["secrets"]));
    let report = blue
        .execute(
            &account.client,
            binary,
            "doctor --namespaces blue-ops,blue-apps --resources secrets",
        )
        .stdout;
    let warning = report
        .split("\n\n")
        .find(|part| part.starts_with("Beyond the scope"));
    println!("…\n{}", warning.context("doctor missed the binding")?);
    lab.revoke(leftover);
    Ok(())
}

impl<'a> Installer<'a> {
    fn new(lab: &'a Lab, binary: &'a Path, namespaces: [&'static str; 2]) -> Result<Self> {
        let (user, folder) = (lab.user(), scratch_dir());
        for namespace in namespaces {
            lab.create_namespace(namespace);
            lab.grant(&user, namespace, "admin");
            let secret = json!({"metadata": {"name": "password", "labels": {"demo": ""}}});
            lab.admin()
                .post(&format!("/api/v1/namespaces/{namespace}/secrets"), &secret)
                .ok();
        }
        fs::write(
            folder.join("widgets.yaml"),
            include_str!("widgets.yaml").replace("HOME", namespaces[0]),
        )?;
        Ok(Self {
            lab,
            binary,
            user,
            namespaces,
            folder,
        })
    }

    fn execute(&self, who: &Client, program: &Path, line: &str) -> Output {
        println!(
            "$ {} {line}",
            program
                .file_name()
                .and_then(OsStr::to_str)
                .unwrap_or_default()
        );
        run(who
            .command(program)
            .args(line.split(' '))
            .current_dir(&self.folder))
    }

    /// Prints a command line and its output, which must go as the story says.
    fn show(&self, who: &Client, program: &Path, line: &str, works: bool) {
        let output = self.execute(who, program, line);
        print!("{}{}", output.stdout, output.stderr);
        assert_eq!(output.status.success(), works, "{line}");
    }

    fn corral(&self, line: &str) {
        self.show(&self.user.client, self.binary, line, true);
    }

    fn run_pod(&self, kubectl: &Path) {
        let home = self.namespaces[0];
        let account = self.lab.service_account(home, "widgets").client;
        for namespace in self.namespaces {
            eventually_eq(
                "the binding",
                || {
                    account
                        .get(&format!("/api/v1/namespaces/{namespace}/secrets"))
                        .status
                },
                200,
            );
        }
        let deployment = self
            .user
            .client
            .get(&format!(
                "/apis/apps/v1/namespaces/{home}/deployments/widgets"
            ))
            .ok();
        let pod = Pod::new(
            self.lab,
            &json!({"metadata": {"namespace": home}, "spec": deployment["spec"]["template"]["spec"]}),
        );
        let _sidecar = pod.start(&pod.spec["initContainers"][0], self.binary);
        println!("{home}$ kubectl get secrets --all-namespaces --selector=demo");
        print!(
            "{}",
            pod.start(&pod.spec["containers"][0], kubectl)
                .wait()
                .success()
        );
    }
}
