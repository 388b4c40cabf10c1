// Command etcd runs the etcd server library as the lab's store.
//
// Streaming lists and consistent reads need etcd 3.5.13 or later, which conda-forge lacks.
package main

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() {
	etcdmain.Main(os.Args)
}
