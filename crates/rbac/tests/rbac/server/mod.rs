//! Checks against a real API server.

mod aggregation;
mod decisions;
mod tables;

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
