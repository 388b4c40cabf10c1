//! Keeping a task's cluster up, so that it can be used by hand.

use std::path::Path;

use anyhow::Result;
use corral_testkit::{Lab, Tool, User, tool};

/// Prints the lines that set up another terminal as `tenant`, and where the admin's kubeconfig is.
pub(crate) fn print_access(binary: &Path, lab: &Lab, tenant: &User) {
    let kubectl = tool(Tool::Kubectl);
    let [ours, kubectl] = [binary, &kubectl].map(|path| path.parent().unwrap_or(path).display());
    let [tenant, admin] = [&tenant.client, lab.admin()].map(|client| client.kubeconfig());
    println!("  export PATH={ours}:{kubectl}:$PATH");
    println!("  export KUBECONFIG={}", tenant.display());
    println!("  # The admin's kubeconfig is {}", admin.display());
}

pub(crate) fn until_enter() -> Result<()> {
    println!("Press Enter to stop.");
    if std::io::stdin().read_line(&mut String::new())? == 0 {
        // With no terminal there is no Enter to wait for, only a signal.
        loop {
            std::thread::park();
        }
    }
    Ok(())
}
