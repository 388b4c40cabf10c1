version: 1
name: flux
recognize:
  images: [kustomize-controller, fluxcd/helm-controller, flux-helm-controller]
versions: {from: "1.0", through: "1.9"}
evidence: run
source:
  repository: github.com/fluxcd/kustomize-controller
  commit: 8e935221142a41b7f354c0a233cdfe6eed9bcea0
rights:
  - rules:
      - {apiGroups: [""], resources: [serviceaccounts], verbs: [impersonate]}
    purpose: It applies a Kustomization or a HelmRelease as the account in its spec.serviceAccountName.
  - rules:
      - {apiGroups: ["*"], resources: ["*"], verbs: ["*"]}
    purpose: It applies and prunes whatever your repositories and charts hold.
notes:
  - Flux cannot apply Namespaces, CRDs or other cluster-scoped objects. One of them fails its whole Kustomization or HelmRelease, so leave them to the admin.
  - To use spec.serviceAccountName, give kustomize-controller and helm-controller a Role with impersonate on service accounts in that namespace. A namespace admin can grant that.
