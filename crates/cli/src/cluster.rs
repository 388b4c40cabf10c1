//! The flags that choose a cluster and a user. They mean what they mean to kubectl.

use std::path::PathBuf;

use corral_api::Rules;
use corral_rbac::{PolicyRule, Rights};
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

    /// Reads the kubeconfig. It opens no connection.
    pub(crate) fn load(&self) -> Result<Config, ConfigError> {
        Config::load(&self.options())
    }
}

/// The rights on resources that a rules review lists.
pub(crate) fn rights_in(review: &Rules) -> Rights {
    let rules = review.resource_rules.iter().cloned();
    let rules = rules.map(|rule| PolicyRule {
        api_groups: rule.api_groups,
        resources: rule.resources,
        resource_names: rule.resource_names,
        non_resource_urls: Vec::new(),
        verbs: rule.verbs,
    });
    rules.flat_map(|rule| rule.rights()).collect()
}
