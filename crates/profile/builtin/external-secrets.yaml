version: 1
name: external-secrets
recognize:
  images: [external-secrets]
  crds: [externalsecrets.external-secrets.io]
versions: {from: "2.0", through: "2.9"}
evidence: read
source:
  repository: github.com/external-secrets/external-secrets
  commit: 378bdb622ed9712ef4a58370f6a17af033b7d343
rights:
  - rules:
      - {apiGroups: [""], resources: [namespaces], verbs: [update, patch]}
    purpose: It puts a finalizer on each Namespace that a ClusterExternalSecret selects.
    optional: A ClusterExternalSecret creates nothing. Write an ExternalSecret in each namespace instead.
  - rules:
      - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: ["*"]}
    purpose: Its certificate controller writes the CA of its webhook. Without that, every store and ExternalSecret is refused.
  - rules:
      - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: ["*"]}
    purpose: Its certificate controller renews the webhook's certificate as it reconciles its CRDs, and writes the CA into those that have a conversion webhook.
  - rules:
      - apiGroups: [external-secrets.io]
        resources:
          - clustersecretstores
          - clustersecretstores/status
          - clustersecretstores/finalizers
          - clusterexternalsecrets
          - clusterexternalsecrets/status
          - clusterexternalsecrets/finalizers
          - clusterpushsecrets
          - clusterpushsecrets/status
          - clusterpushsecrets/finalizers
        verbs: ["*"]
    purpose: It serves the cluster-scoped forms of its stores and secrets, and reports their status.
  - rules:
      - {apiGroups: [""], resources: [serviceaccounts/token], verbs: [create]}
    purpose: A store can log in to its provider with the token of a service account.
