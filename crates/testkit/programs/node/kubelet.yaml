apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
# Timings keep their defaults, so that a test waits as long as a user would.
authentication:
  x509: {clientCAFile: ca.crt}
tlsCertFile: tls-cert-file
tlsPrivateKeyFile: tls-private-key-file
clusterDNS: ["@NODE_IP@"]
clusterDomain: cluster.local
resolvConf: /dev/null
volumePluginDir: /var/lib/volume-plugins

# It goes on when it is refused a sysctl, and manages no cgroup.
featureGates: {KubeletInUserNamespace: true}
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failCgroupV1: false
failSwapOn: false
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false

# The machine's other work must not evict a pod, and a deleted image could not be pulled again.
evictionHard: {memory.available: "0%"}
imageGCHighThresholdPercent: 100
