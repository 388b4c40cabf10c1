//! Kubernetes requests, selectors, statuses and resource names, as plain values.
