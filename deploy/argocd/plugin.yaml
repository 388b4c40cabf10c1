# An Argo CD config management plugin that renders a Helm chart as Argo CD would, and confines it.
# See docs/install-tools.md.
apiVersion: argoproj.io/v1alpha1
kind: ConfigManagementPlugin
metadata:
  name: kube-corral
spec:
  init:
    command:
      - sh
      - -eufc
      - |
        # Argo CD fetches dependencies only if one is missing, so those in charts/ stay as they are.
        dependencies=$(helm dependency list --max-col-width 2000)
        printf '%s\n' "$dependencies" | grep -q '[[:space:]]missing[[:space:]]*$' || exit 0

        # Helm follows a Chart.lock only to repositories that it knows. They are added to a copy of
        # its list, because other applications render at the same time.
        scratch=$(mktemp -d)
        trap 'rm -rf "$scratch"' EXIT
        known=$(helm env HELM_REPOSITORY_CONFIG)
        if [ -f "$known" ]; then cat "$known" > "$scratch/repositories.yaml"; fi
        export HELM_REPOSITORY_CONFIG="$scratch/repositories.yaml" HELM_REPOSITORY_CACHE="$scratch/cache"
        count=0
        for word in $dependencies; do
          count=$((count + 1))
          case $word in
            # This fails for a private repository, which the list may hold with its password.
            http://* | https://*) helm repo add "dependency-$count" "$word" || true ;;
          esac
        done
        helm dependency build
  generate:
    command:
      - sh
      - -eufc
      - |
        : "${ARGOCD_APP_NAMESPACE:?set destination.namespace in the Application}"
        : "${ARGOCD_ENV_NAMESPACES:?set NAMESPACES under plugin.env in the Application}"

        set -- --include-crds --namespace="$ARGOCD_APP_NAMESPACE"
        if [ -n "${KUBE_VERSION:-}" ]; then set -- "$@" --kube-version="$KUBE_VERSION"; fi
        if [ -n "${KUBE_API_VERSIONS:-}" ]; then set -- "$@" --api-versions="$KUBE_API_VERSIONS"; fi

        # As in Argo CD, a values file must be in the repository, and / is the repository's root.
        root=$(pwd -P)
        until [ -z "$root" ] || [ "$root/${ARGOCD_APP_SOURCE_PATH:-.}" -ef . ]; do root=${root%/*}; done
        root=${root:-$(pwd -P)}
        IFS=,
        for file in ${ARGOCD_ENV_VALUES:-}; do
          case $file in
            http://* | https://*) set -- "$@" --values="$file"; continue ;;
            /*) path=$root$file ;;
            *) path=./$file ;;
          esac
          case $(realpath "$path") in
            "$root"/*) set -- "$@" --values="$path" ;;
            *) printf 'VALUES: %s is not a file in the repository\n' "$file" >&2; exit 2 ;;
          esac
        done

        # Outside Argo CD's own namespace an application is called NAMESPACE_NAME, and its release NAME.
        release=${ARGOCD_ENV_RELEASE:-${ARGOCD_APP_NAME#*_}}
        # Not a pipe: a render that fails halfway must not be taken for a smaller chart.
        rendered=$(helm template "$@" -- "$release" .)
        printf '%s\n' "$rendered" | kube-corral confine - --offline --namespace="$ARGOCD_APP_NAMESPACE" \
          --namespaces="$ARGOCD_ENV_NAMESPACES" ${ARGOCD_ENV_IMAGE:+"--image=$ARGOCD_ENV_IMAGE"}
