// Command caches is a controller-runtime operator that only fills its caches of five kinds.
//
// With -namespaces it uses controller-runtime's own multi-namespace cache; without, it reads the
// whole cluster. Once synced it prints "synced", the milliseconds since it started, the number of
// objects and a digest of their versions. Then it goes on watching. With -additions it prints
// "added", the namespace and the Unix time in microseconds for each object that arrives later.
package main

import (
	"context"
	"flag"
	"fmt"
	"hash/crc32"
	"log"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

var kinds = map[client.Object]client.ObjectList{
	&corev1.ConfigMap{}:      &corev1.ConfigMapList{},
	&corev1.Secret{}:         &corev1.SecretList{},
	&corev1.Service{}:        &corev1.ServiceList{},
	&corev1.ServiceAccount{}: &corev1.ServiceAccountList{},
	&appsv1.Deployment{}:     &appsv1.DeploymentList{},
}

func main() {
	namespaces := flag.String("namespaces", "", "the namespaces to cache, with commas between them")
	additions := flag.Bool("additions", false, "print each object that is added after the first list")
	flag.Parse()
	ctrl.SetLogger(klog.NewKlogr())
	if err := run(*namespaces, *additions); err != nil {
		log.Fatal(err)
	}
}

func run(namespaces string, additions bool) error {
	start, ctx := time.Now(), ctrl.SetupSignalHandler()
	options := ctrl.Options{Metrics: metrics.Options{BindAddress: "0"}}
	if namespaces != "" {
		options.Cache.DefaultNamespaces = map[string]cache.Config{}
		for name := range strings.SplitSeq(namespaces, ",") {
			options.Cache.DefaultNamespaces[name] = cache.Config{}
		}
	}
	operator, err := ctrl.NewManager(ctrl.GetConfigOrDie(), options)
	if err != nil {
		return err
	}
	for kind := range kinds {
		informer, err := operator.GetCache().GetInformer(ctx, kind)
		if err == nil && additions {
			_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerDetailedFuncs{AddFunc: printAddition})
		}
		if err != nil {
			return err
		}
	}
	// A manager starts its runnables once its caches have synced.
	err = operator.Add(manager.RunnableFunc(func(ctx context.Context) error {
		return report(ctx, operator.GetCache(), time.Since(start))
	}))
	if err != nil {
		return err
	}
	return operator.Start(ctx)
}

// An informer calls its handlers after it has stored the object.
func printAddition(object any, isInFirstList bool) {
	if !isInFirstList {
		fmt.Println("added", object.(client.Object).GetNamespace(), time.Now().UnixMicro())
	}
}

func report(ctx context.Context, objects client.Reader, elapsed time.Duration) error {
	count, digest := 0, uint32(0)
	for _, kind := range kinds {
		list := kind.DeepCopyObject().(client.ObjectList)
		if err := objects.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return err
		}
		err := meta.EachListItem(list, func(item runtime.Object) error {
			object := item.(client.Object)
			count++
			digest += crc32.ChecksumIEEE([]byte(string(object.GetUID()) + object.GetResourceVersion()))
			return nil
		})
		if err != nil {
			return err
		}
	}
	fmt.Println("synced", elapsed.Milliseconds(), count, digest)
	return nil
}
