version: 1
name: capsule-proxy
recognize:
  images: [capsule-proxy]
versions: {from: "0.14", through: "0.14"}
evidence: read
source:
  repository: github.com/projectcapsule/capsule-proxy
  commit: 518518e28ae4c21c86c698d65c5b997c140218c4
rights:
  - rules:
      - {apiGroups: [""], resources: [users, groups, serviceaccounts], verbs: [impersonate]}
    purpose: Forwarding each request as the user who made it is its job.
  - rules:
      - {apiGroups: [capsule.clastix.io], resources: [globalproxysettings/status], verbs: [update, patch]}
    purpose: It reports the status of its cluster-wide settings.
