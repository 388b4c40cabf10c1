# An Argo CD config management plugin that renders a Helm chart and confines it.
# See docs/install-tools.md.
apiVersion: argoproj.io/v1alpha1
kind: ConfigManagementPlugin
metadata:
  name: kube-corral
spec:
  init:
    command: [helm, dependency, build]
  generate:
    command:
      - sh
      - -euc
      - |
        # Not a pipe: a render that fails halfway must not be taken for a smaller chart.
        rendered=$(helm template "${ARGOCD_ENV_RELEASE:-$ARGOCD_APP_NAME}" . --include-crds --skip-tests \
          --namespace "$ARGOCD_APP_NAMESPACE" --values "${ARGOCD_ENV_VALUES:-values.yaml}")
        printf '%s\n' "$rendered" | kube-corral confine - --offline --namespace "$ARGOCD_APP_NAMESPACE" \
          --namespaces "$ARGOCD_ENV_NAMESPACES" --image "$ARGOCD_ENV_IMAGE"
