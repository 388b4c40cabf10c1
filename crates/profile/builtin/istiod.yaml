version: 1
name: istiod
recognize:
  images: [istio/pilot, istio-release/pilot, release/pilot, testing/pilot]
versions: {from: "1.30", through: "1.32"}
evidence: read
source:
  repository: github.com/istio/istio
  commit: 86c9f01fd735fb01d8192f5bcaf0d424afb7f14c
rights:
  - rules:
      - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: ["*"]}
    purpose: It writes its CA into its webhook configurations, and makes validation fail closed once it answers.
  - rules:
      - {apiGroups: [gateway.networking.k8s.io], resources: [gatewayclasses, gatewayclasses/status], verbs: ["*"]}
    purpose: It creates and accepts its default GatewayClasses.
  - rules:
      - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
    purpose: It checks a proxy's token before it signs that proxy's certificate.
  - rules:
      - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
    purpose: It finds the zone of each endpoint.
