// Command informer runs a client-go informer on the ConfigMaps of all namespaces.
//
// It prints one JSON line whenever its state changes: the cache, how often it has listed, and
// every event that was repeated or went back in time. KUBE_FEATURE_WatchListClient turns streaming
// lists on or off, as in any client-go program.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
)

func main() {
	encoding := flag.String("encoding", "json", "json or protobuf")
	journal := flag.String("journal", "", "a file for every list, event and bookmark received")
	flag.Parse()
	if err := run(*encoding, *journal); err != nil {
		log.Fatal(err)
	}
}

func run(encoding, journal string) error {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	switch encoding {
	case "json":
		config.ContentType = "application/json"
	case "protobuf":
		config.ContentType = "application/vnd.kubernetes.protobuf"
	default:
		return fmt.Errorf("unknown encoding %q", encoding)
	}
	config.AcceptContentTypes = config.ContentType
	state := newState()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return counter{next, state} })
	client, err := coreclient.NewForConfig(config)
	if err != nil {
		return err
	}
	source := cache.NewListWatchFromClient(client.RESTClient(), "configmaps", "", fields.Everything())
	if journal != "" {
		out, err := os.Create(journal)
		if err != nil {
			return err
		}
		source = journaled(source, out)
	}
	informer := cache.NewSharedIndexInformer(audited(source, state), &corev1.ConfigMap{}, 0, nil)
	handler, err := informer.AddEventHandler(state)
	if err != nil {
		return err
	}
	ctx := context.Background()
	go informer.RunWithContext(ctx)
	cache.WaitForCacheSync(ctx.Done(), handler.HasSynced)
	state.change(func() { state.Synced = true })
	select {}
}

// counter tells lists from watches by what goes over the wire.
type counter struct {
	next  http.RoundTripper
	state *state
}

func (c counter) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := c.next.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusOK {
		return response, err
	}
	query := request.URL.Query()
	c.state.change(func() {
		switch {
		case query.Get("sendInitialEvents") == "true":
			c.state.StreamingLists++
		case query.Has("watch"):
			c.state.Watches++
		case !query.Has("continue"):
			c.state.Lists++
		}
	})
	return response, nil
}
