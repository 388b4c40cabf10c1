version: 1
name: cloudnative-pg
recognize:
  images: [cloudnative-pg]
  crds: [clusters.postgresql.cnpg.io]
versions: {from: "1.25", through: "1.30"}
evidence: run
source:
  repository: github.com/cloudnative-pg/cloudnative-pg
  commit: 4b5e244a7d031f67e025c83c1555e7726ecbbfa1
rights:
  - rules:
      - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: ["*"]}
    purpose: It makes a CA as it starts, and writes it into its webhook configurations. Without that, every Cluster is refused.
  - rules:
      - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
    purpose: It moves the primary away from a node that is being drained.
  - rules:
      - {apiGroups: [postgresql.cnpg.io], resources: [clusterimagecatalogs], verbs: [get, list, watch]}
    purpose: A Cluster can take its image from a catalog that the admin shares.
  - rules:
      - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: ["*"]}
    purpose: It gives the pods of each Cluster a Role for their own Secrets and status.
