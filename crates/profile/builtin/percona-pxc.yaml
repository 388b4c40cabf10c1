version: 1
name: percona-pxc
recognize:
  images: [percona-xtradb-cluster-operator]
versions: {from: "1.19", through: "1.20"}
evidence: read
source:
  repository: github.com/percona/percona-xtradb-cluster-operator
  commit: b3b0b10a7c2af9e7f8c61a1810fb51a10a12c631
rights:
  - rules:
      - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: ["*"]}
    purpose: It creates a webhook configuration as it starts. If that is refused, it goes on without one.
