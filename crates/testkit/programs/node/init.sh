#!/bin/bash
# The first process of a test node's namespaces. Its working folder holds bin, etc and log.
# Everything else that it writes goes to a tmpfs, which the kernel drops when this process dies.
# The test kit fills in each @NAME@, here and in the files beside this one.
set -euo pipefail
if [ $$ != 1 ] || grep -qE '^ *0 +0 ' /proc/self/uid_map; then
  echo "error: this runs only in the namespaces that the test kit makes" >&2
  exit 1
fi

# The kubelet needs to see cgroups. It gets those that we started in, and cannot change them.
cgroups=$(grep -E '^\S+ /sys/fs/cgroup\S* cgroup2? ' /proc/mounts)
mount -t sysfs -o ro sysfs /sys
grep -q ' /sys/fs/cgroup cgroup2 ' <<<"$cgroups" || mount -t tmpfs tmpfs /sys/fs/cgroup
while read -r _ folder type options _; do
  mkdir -p "$folder"
  # A version 1 hierarchy is named by its options.
  if [ "$type" = cgroup ]; then options+=,ro; else options=ro; fi
  mount -t "$type" -o "$options" "$type" "$folder"
done <<<"$cgroups"

for folder in /run /var/lib /var/log; do
  mount -t tmpfs -o mode=755 tmpfs "$folder"
done
mkdir /run/{lab,home,held,pids}
# By a relative path, since our user may be unable to enter the folders above this one.
mount --no-canonicalize --bind . /run/lab
# containerd needs shared mounts. They are shared only with namespaces made from this one.
mount --make-rshared /
cd /run/lab/etc

busybox hostname node
busybox ip link set lo up
# Both ends of this pair stay here, and there is no default route, so no packet can leave.
busybox ip link add node0 type veth
busybox ip link set veth0 up
busybox ip link set node0 up
busybox ip address add "@NODE_IP@/24" dev node0
busybox ip route add "@SERVICES@" dev node0
echo 1 >/proc/sys/net/ipv4/ip_forward

# Runs a program, and again whenever it ends, except while /run/held/PROGRAM exists.
supervise() {
  while true; do
    "$@" >>"/run/lab/log/$1" 2>&1 &
    echo $! >"/run/pids/$1"
    wait $! || sleep 1
    while [ -e "/run/held/$1" ]; do sleep 0.1; done
  done &
}

await() {
  echo "waiting for: $*"
  until "$@" >/dev/null 2>&1; do sleep 0.3; done
}

supervise bridge in /run/lab/bridge.sock
supervise etcd --data-dir=/var/lib/etcd --unsafe-no-fsync --log-level=warn
supervise containerd --config=containerd.toml
mapfile -t flags < <(cat more.flags apiserver.flags)
supervise kube-apiserver "${flags[@]}" \
  --etcd-servers=http://127.0.0.1:2379 \
  --advertise-address="@NODE_IP@" \
  --authorization-mode=Node,RBAC \
  --kubelet-certificate-authority=ca.crt \
  --kubelet-client-certificate=apiserver-client.crt \
  --kubelet-client-key=apiserver-client.key
await ctr version
ctr images import sandbox.tar
await kubectl get --raw /readyz

controller=(--kubeconfig="$KUBECONFIG" --secure-port=0 --leader-elect=false)
supervise kube-controller-manager "${controller[@]}" \
  --kube-api-qps=200 --kube-api-burst=400 \
  --root-ca-file=ca.crt \
  --service-account-private-key-file=service-account-signing-key-file \
  --flex-volume-plugin-dir=/var/lib/volume-plugins
supervise kube-scheduler "${controller[@]}"
supervise kubelet --config=kubelet.yaml --kubeconfig=kubelet.kubeconfig --node-ip="@NODE_IP@"
supervise kube-proxy --config=kube-proxy.yaml
supervise coredns -conf Corefile
await kubectl wait --for=condition=Ready node/node
await kubectl get serviceaccount/default configmap/kube-root-ca.crt
await busybox nc -w1 "@API_SERVICE_IP@" 443 -e true
await busybox nslookup -type=a kubernetes.default.svc.cluster.local "@NODE_IP@"
echo "the node is ready"
wait
