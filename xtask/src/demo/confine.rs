//! An operator that asks for the whole cluster, installed by two namespace admins side by side.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use corral_testkit::{Client, Lab, Output, Tool, User, run, scratch_dir, shell_blocks, tool};

/// Each tenant's namespaces.
pub(super) const TENANTS: [[&str; 2]; 2] = [["blue-ops", "blue-apps"], ["green-ops", "green-apps"]];
pub(super) const SIDECAR_IMAGE: &str = "registry.example/kube-corral:1";
pub(super) const OPERATOR_IMAGE: &str = "registry.example/widgets:1";

/// A namespace admin, in a folder that holds the operator's manifests.
struct Installer<'a> {
    lab: &'a Lab,
    binary: &'a Path,
    user: User,
    folder: PathBuf,
}

/// Returns the first tenant.
pub(super) fn story(lab: &Lab, binary: &Path) -> Result<User> {
    let kubectl = tool(Tool::Kubectl);
    let blue = Installer::new(lab, binary, TENANTS[0])?;
    println!("\n4. A namespace admin cannot install an operator that asks for the whole cluster.");
    blue.show(
        &blue.user.client,
        &kubectl,
        "apply -n blue-ops -f widgets.yaml --dry-run=server",
        false,
    );

    println!("\n5. The tenant confines it, and sends the admin a short request.");
    blue.corral(&format!(
        "confine widgets.yaml -n blue-ops --namespaces blue-apps --image {SIDECAR_IMAGE} --out confined"
    ));
    println!(
        "$ cat confined/request.md\n{}",
        fs::read_to_string(blue.folder.join("confined/request.md"))?
    );

    println!("6. The admin applies that, and the tenant applies the rest.");
    blue.have_admin_follow_request()?;
    blue.show(
        &blue.user.client,
        &kubectl,
        "apply -f confined/tenant.yaml",
        true,
    );

    println!("\n7. Another tenant installs the same operator, as a Helm release.");
    let green = Installer::new(lab, binary, TENANTS[1])?;
    green.corral(&format!(
        "export chart widgets.yaml -n green-ops --namespaces green-apps --image {SIDECAR_IMAGE} --out confined"
    ));
    green.have_admin_follow_request()?;
    green.show(
        &green.user.client,
        &tool(Tool::Helm3),
        "install widgets confined/chart -n green-ops",
        true,
    );

    println!("\n8. Going around the sidecar gives less, never more.");
    let account = lab.service_account("blue-ops", "widgets");
    blue.show(
        &account.client,
        &kubectl,
        "get configmaps -n green-apps",
        false,
    );

    println!(
        "\n9. Had a cluster-wide binding been left over from an earlier install, doctor would say so."
    );
    let leftover = lab.grant_cluster(&account, &lab.reader_role(&["configmaps"]));
    let report = blue
        .execute(
            &account.client,
            binary,
            "doctor --namespaces blue-ops,blue-apps --resources configmaps",
        )
        .stdout;
    let warning = report
        .split("\n\n")
        .find(|part| part.starts_with("Beyond the scope"));
    println!("…\n{}", warning.context("doctor missed the binding")?);
    lab.revoke(leftover);
    Ok(blue.user)
}

impl<'a> Installer<'a> {
    /// The tenant installs into the first of `namespaces`.
    fn new(lab: &'a Lab, binary: &'a Path, namespaces: [&str; 2]) -> Result<Self> {
        let (user, folder) = (lab.user(), scratch_dir());
        for namespace in namespaces {
            lab.create_namespace(namespace);
            lab.grant(&user, namespace, "admin");
        }
        fs::write(
            folder.join("widgets.yaml"),
            include_str!("widgets.yaml")
                .replace("HOME", namespaces[0])
                .replace("IMAGE", OPERATOR_IMAGE),
        )?;
        Ok(Self {
            lab,
            binary,
            user,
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

    fn have_admin_follow_request(&self) -> Result<()> {
        let folder = self.folder.join("confined");
        let request = fs::read_to_string(folder.join("request.md"))?;
        for line in shell_blocks(&request, "What to apply").lines() {
            print!(
                "$ {line}\n{}",
                self.lab.admin().paste(line, &folder).success()
            );
        }
        Ok(())
    }

    fn corral(&self, line: &str) {
        self.show(&self.user.client, self.binary, line, true);
    }
}
