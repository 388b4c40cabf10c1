version: 1
name: flux-v1
recognize:
  images: [fluxcd/flux]
versions: {from: "1.25", through: "1.25"}
evidence: run
source:
  repository: github.com/fluxcd/flux
  commit: 95493343346f2000299996bab0fc49caf31201dd
rights:
  - rules:
      - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch]}
    purpose: It learns of new kinds by watching CRDs.
  - rules:
      - {apiGroups: ["*"], resources: ["*"], verbs: ["*"]}
    purpose: It applies and prunes whatever your repository holds.
clusterResources: [crds=derive]
notes:
  - Give each object in the repository a namespace, or Flux puts it in the namespace named default.
