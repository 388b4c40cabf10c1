// Command crds reads CustomResourceDefinitions in the media type that its argument names.
//
// It prints, as one JSON object, what client-go decoded from a list, from a GET of each item, and
// from an informer's first sync.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	typed "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	config := must(clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG")))
	config.ContentType, config.AcceptContentTypes = os.Args[1], os.Args[1]
	client := must(typed.NewForConfig(config))

	source := cache.NewListWatchFromClient(client.RESTClient(), "customresourcedefinitions", "", fields.Everything())
	informer := cache.NewSharedInformer(source, &apiextensions.CustomResourceDefinition{}, 0)
	go informer.RunWithContext(ctx)
	cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)

	read := map[string][]any{}
	for _, item := range must(client.CustomResourceDefinitions().List(ctx, metav1.ListOptions{})).Items {
		cached, _, err := informer.GetStore().GetByKey(item.Name)
		read["list"] = append(read["list"], item)
		read["informer"] = append(read["informer"], must(cached, err))
		read["get"] = append(read["get"], must(client.CustomResourceDefinitions().Get(ctx, item.Name, metav1.GetOptions{})))
	}
	must(os.Stdout.Write(must(json.Marshal(read))))
}
