//! The flags that choose a cluster and a user. They mean what they mean to kubectl.

use std::path::PathBuf;

use corral_upstream::{Config, ConfigError, Options};

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct ClusterArgs {
    /// The kubeconfig [default: $KUBECONFIG, then ~/.kube/config, then the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Impersonate this user
    #[arg(long = "as", value_name = "USER")]
    as_user: Option<String>,
    /// Impersonate this group; repeatable
    #[arg(long = "as-group", value_name = "GROUP")]
    as_groups: Vec<String>,
    /// Impersonate this UID
    #[arg(long, value_name = "UID")]
    as_uid: Option<String>,
}

impl ClusterArgs {
    pub(crate) fn options(&self) -> Options {
        Options {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
            as_user: self.as_user.clone(),
            as_groups: self.as_groups.clone(),
            as_uid: self.as_uid.clone(),
            service_account_dir: None,
        }
    }

    /// These flags, with Helm's environment variables in place of those that were not given.
    pub(crate) fn or_helms(mut self) -> anyhow::Result<Self> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        anyhow::ensure!(
            variable("HELM_KUBEAPISERVER").is_none()
                || self.context.is_some()
                || self.kubeconfig.is_some(),
            "HELM_KUBEAPISERVER overrides the kubeconfig for Helm only; name the same cluster with --context or --kubeconfig, or pass --offline"
        );
        self.context = self.context.or_else(|| variable("HELM_KUBECONTEXT"));
        if self.as_user.is_none() && self.as_groups.is_empty() {
            self.as_user = variable("HELM_KUBEASUSER");
            let groups = variable("HELM_KUBEASGROUPS");
            self.as_groups = groups
                .iter()
                .flat_map(|list| list.split(','))
                .map(Into::into)
                .collect();
        }
        Ok(self)
    }

    /// Reads the kubeconfig. It opens no connection.
    pub(crate) fn load(&self) -> Result<Config, ConfigError> {
        Config::load(&self.options())
    }
}
