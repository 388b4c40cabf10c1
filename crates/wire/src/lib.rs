//! Kubernetes lists and watch frames as byte ranges, in JSON and protobuf.
