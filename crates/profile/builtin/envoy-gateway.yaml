version: 1
name: envoy-gateway
recognize:
  images: [envoyproxy/gateway]
versions: {from: "1.9", through: "1.9"}
evidence: read
source:
  repository: github.com/envoyproxy/gateway
  commit: d32f28294245e454d20f81d323d626a90e660c1e
rights:
  - rules:
      - {apiGroups: [gateway.networking.k8s.io], resources: [gatewayclasses, gatewayclasses/status], verbs: ["*"]}
    purpose: It accepts the GatewayClasses that name it, and holds a finalizer on those in use.
  - rules:
      - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], verbs: ["*"]}
    purpose: A hook writes the CA of the webhook that tells each proxy its zone.
  - rules:
      - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
    purpose: It finds the zones and the addresses of the nodes that its proxies run on.
omit:
  - kinds: [ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding]
    names: [safe-upgrades.gateway.networking.k8s.io]
    why: This policy checks every change to a CRD in the cluster, to refuse downgrades of the Gateway API. The gateway works without it.
