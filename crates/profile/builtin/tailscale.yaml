version: 1
name: tailscale
recognize:
  images: [tailscale/k8s-operator]
  crds: ["*.tailscale.com"]
versions: {from: "1.102", through: "1.103"}
evidence: read
source:
  repository: github.com/tailscale/tailscale
  commit: de9ec7ee25627e0e518f53c710a3fc3d947c86c1
rights:
  - rules:
      - {apiGroups: [admissionregistration.k8s.io], resources: [validatingadmissionpolicies, validatingadmissionpolicybindings], verbs: ["*"]}
    purpose: It turns each ProxyGroupPolicy into admission policies.
    optional: A ProxyGroupPolicy has no effect, so any namespace of the scope may use any ProxyGroup.
  - rules:
      - {apiGroups: [tailscale.com], resources: ["*"], verbs: ["*"]}
    purpose: Its Connectors, ProxyGroups and other settings are cluster-scoped, and it writes their status and finalizers.
  - rules:
      - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
    purpose: It finds the addresses of nodes for a proxy's static endpoints.
