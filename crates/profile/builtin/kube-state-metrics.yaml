version: 1
name: kube-state-metrics
recognize:
  images: [kube-state-metrics]
versions: {from: "2.0", through: "2.20"}
evidence: run
source:
  repository: github.com/kubernetes/kube-state-metrics
  commit: 4ffeda2ef866b0fef372849825a803296483b336
rights:
  - rules:
      - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
      - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
      - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: [list, watch]}
    purpose: It exports the state of these objects as metrics.
# These objects name other tenants' claims and users.
clusterResources:
  - persistentvolumes=empty
  - volumeattachments.storage.k8s.io=empty
  - certificatesigningrequests.certificates.k8s.io=empty
notes:
  - It exports no metrics of PersistentVolumes, VolumeAttachments or CertificateSigningRequests, because those name other tenants' claims and users.
