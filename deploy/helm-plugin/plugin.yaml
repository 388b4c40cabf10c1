# For Helm 4 only: Helm 3 cannot load a plugin folder that holds this. See docs/install-tools.md.
apiVersion: v1
type: postrenderer/v1
name: kube-corral
version: 0.1.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: kube-corral
      args: [post-render]
