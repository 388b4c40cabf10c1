version: 1
name: kube-green
recognize:
  images: [kube-green]
  crds: [sleepinfos.kube-green.com]
versions: {from: "0.7", through: "0.7"}
evidence: run
source:
  repository: github.com/kube-green/kube-green
  commit: eb4a805915c00300a5262c6fdb9fde99a6d96941
rights:
  - rules:
      - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
      - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
    purpose: It checks who may read its metrics.
