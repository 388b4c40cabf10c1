//! Run Kubernetes operators and tools inside chosen namespaces, without cluster-wide rights.

fn main() {}
