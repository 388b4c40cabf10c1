apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: /run/lab/etc/admin.kubeconfig}
clusterCIDR: "@PODS@"
mode: nftables
# Zero leaves each of these sysctls alone.
conntrack:
  maxPerCore: 0
  tcpCloseWaitTimeout: 0s
  tcpEstablishedTimeout: 0s
