version: 1
name: cert-manager
recognize:
  images: [cert-manager-controller, cert-manager-cainjector, cert-manager-webhook]
versions: {from: "1.14", through: "1.21"}
evidence: run
source:
  repository: github.com/cert-manager/cert-manager
  commit: 2d0d7f7f74241a9cbf79f0e2a7bb247238ee09fd
rights:
  - rules:
      - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests, certificatesigningrequests/status, signers], verbs: ["*"]}
    purpose: It can sign Kubernetes CertificateSigningRequests, behind a feature gate that is off by default.
    optional: The experimental CertificateSigningRequest controllers cannot start. Certificates are not affected.
  - rules:
      - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: ["*"]}
    purpose: The CA injector writes a CA into APIServices that ask for one.
    optional: No APIService gets a CA, so DNS-01 solvers that run as webhooks do not work.
  - rules:
      - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: ["*"]}
    purpose: The CA injector writes the CA of cert-manager's own webhook into its configurations.
  - rules:
      - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: ["*"]}
    purpose: The CA injector writes a CA into CRDs that have a conversion webhook.
  - rules:
      - {apiGroups: [cert-manager.io], resources: [clusterissuers, clusterissuers/status, clusterissuers/finalizers], verbs: ["*"]}
    purpose: It issues certificates from ClusterIssuers, and reports whether each is ready.
  - rules:
      - {apiGroups: [cert-manager.io], resources: [signers], verbs: [approve]}
    purpose: It approves the requests for its own issuers. Its webhook checks this right with no namespace.
  - rules:
      - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
    purpose: Its webhook checks that whoever approves a CertificateRequest may do so.
settings:
  - why: The CA injector cannot start if it watches APIServices without the right to.
    ifPresent: true
    edits:
      - setArg: {containers: [cert-manager-cainjector], flag: --enable-apiservices-injectable, value: "false"}
notes:
  - It sees a ClusterIssuer only once the admin labels that kube-corral/install with the install's namespace. One labelled Shared never becomes Ready, because no install may write its status.
  - The CA injector serves only cert-manager's own webhook. It logs a refusal for each other configuration that asks for a CA. To serve those too, add --keep-cluster for both kinds of webhook configuration, which lets it escape. If it is installed already, the admin also deletes its guard for webhooks.
