version: 1
name: flink-operator
recognize:
  images: [flink-kubernetes-operator]
versions: {from: "1.16", through: "1.16"}
evidence: read
source:
  repository: github.com/apache/flink-kubernetes-operator
  commit: 6e9caeb48118934f4311534725196c52159eaa21
notes:
  - Jobs run as an account that the chart creates only in its own namespace. List the scope in the chart's watchNamespaces, or copy that account, its Role and its binding to each namespace that runs jobs.
