apiVersion: v1
kind: List
items:
  - apiVersion: capsule.clastix.io/v1beta1
    kind: GlobalProxySettings
    metadata: {name: storage}
    spec:
      rules:
        - subjects:
            - {kind: User, name: ines}
            - {kind: ServiceAccount, name: "system:serviceaccount:ci:deployer"}
          clusterResources:
            - apiGroups: [storage.k8s.io/*]
              resources: [storageclasses]
              operations: [List]
              selector:
                matchLabels: {offered: "yes"}
                matchExpressions: [{key: tier, operator: NotIn, values: [gold]}]
  - apiVersion: capsule.clastix.io/v1beta1
    kind: ProxySetting
    metadata: {name: helpers, namespace: shop}
    spec:
      subjects:
        - {kind: Group, name: support}
