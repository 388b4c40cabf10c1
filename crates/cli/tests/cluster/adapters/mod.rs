//! Confined installs by way of real Helm 3, Helm 4 and kustomize.

mod argocd;
mod gitops;
mod helm;
mod site;
