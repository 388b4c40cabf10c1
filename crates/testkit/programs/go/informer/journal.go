package main

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// entry is one thing that the informer was told: a whole list, an event or a bookmark.
type entry struct {
	Type    string            `json:"type"`
	Version uint64            `json:"version"`
	Key     string            `json:"key,omitempty"`
	Objects map[string]uint64 `json:"objects,omitempty"`
}

// journaled writes a JSON line for all that source delivers. A list must fit in one page, and a
// streaming list counts once it is complete.
func journaled(source *cache.ListWatch, out io.Writer) *cache.ListWatch {
	var lock sync.Mutex
	write := func(e entry) {
		lock.Lock()
		defer lock.Unlock()
		if err := json.NewEncoder(out).Encode(e); err != nil {
			log.Fatal(err)
		}
	}
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			answer, err := source.ListWithContext(ctx, options)
			if err == nil {
				write(listEntry(answer.(*corev1.ConfigMapList)))
			}
			return answer, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			stream, err := source.WatchWithContext(ctx, options)
			if err != nil {
				return nil, err
			}
			return watch.Filter(stream, noting(options, write)), nil
		},
	}
}

func noting(options metav1.ListOptions, write func(entry)) watch.FilterFunc {
	var initial *corev1.ConfigMapList
	if options.SendInitialEvents != nil && *options.SendInitialEvents {
		initial = &corev1.ConfigMapList{}
	}
	return func(event watch.Event) (watch.Event, bool) {
		object, ok := event.Object.(*corev1.ConfigMap)
		switch {
		case !ok:
		case initial == nil:
			key := cache.MetaObjectToName(object).String()
			write(entry{Type: string(event.Type), Version: number(object.ResourceVersion), Key: key})
		case event.Type != watch.Bookmark:
			initial.Items = append(initial.Items, *object)
		case object.Annotations[metav1.InitialEventsAnnotationKey] == "true":
			initial.ResourceVersion = object.ResourceVersion
			write(listEntry(initial))
			initial = nil
		}
		return event, true
	}
}

func listEntry(list *corev1.ConfigMapList) entry {
	objects := map[string]uint64{}
	for _, item := range list.Items {
		objects[cache.MetaObjectToName(&item).String()] = number(item.ResourceVersion)
	}
	return entry{Type: "LIST", Version: number(list.ResourceVersion), Objects: objects}
}
