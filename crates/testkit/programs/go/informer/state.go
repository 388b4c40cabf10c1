package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// state is what the program prints.
type state struct {
	lock           sync.Mutex
	Synced         bool              `json:"synced"`
	Lists          int               `json:"lists"`
	StreamingLists int               `json:"streamingLists"`
	Watches        int               `json:"watches"`
	Objects        map[string]string `json:"objects"`
	Anomalies      []string          `json:"anomalies"`
}

func newState() *state {
	return &state{Objects: map[string]string{}, Anomalies: []string{}}
}

func (s *state) change(apply func()) {
	s.lock.Lock()
	defer s.lock.Unlock()
	apply()
	if !s.Synced {
		return
	}
	if err := json.NewEncoder(os.Stdout).Encode(s); err != nil {
		log.Fatal(err)
	}
}

func (s *state) OnAdd(object any, _ bool) { s.OnUpdate(nil, object) }

func (s *state) OnUpdate(_, object any) {
	current := object.(*corev1.ConfigMap)
	key := cache.MetaObjectToName(current).String()
	s.change(func() {
		if before := s.Objects[key]; number(current.ResourceVersion) < number(before) {
			s.Anomalies = append(s.Anomalies, fmt.Sprintf("%s went from %s back to %s", key, before, current.ResourceVersion))
		}
		s.Objects[key] = current.ResourceVersion
	})
}

func (s *state) OnDelete(object any) {
	key, err := cache.DeletionHandlingMetaNamespaceKeyFunc(object)
	if err != nil {
		log.Fatal(err)
	}
	s.change(func() { delete(s.Objects, key) })
}

// audited notes repeated watch events. The informer's handlers cannot: to them a repeat looks the
// same as a relist.
func audited(source *cache.ListWatch, s *state) *cache.ListWatch {
	var lock sync.Mutex
	latest := map[string]uint64{}
	return &cache.ListWatch{
		ListWithContextFunc: source.ListWithContext,
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			stream, err := source.WatchWithContext(ctx, options)
			if err != nil {
				return nil, err
			}
			initial := options.SendInitialEvents != nil && *options.SendInitialEvents
			return watch.Filter(stream, func(event watch.Event) (watch.Event, bool) {
				object, ok := event.Object.(*corev1.ConfigMap)
				if !ok || event.Type == watch.Bookmark {
					initial = false
					return event, true
				}
				lock.Lock()
				defer lock.Unlock()
				key, version := cache.MetaObjectToName(object).String(), number(object.ResourceVersion)
				// An object whose namespace leaves the scope is deleted at the version that it has.
				isDeparture := event.Type == watch.Deleted && version == latest[key]
				if !initial && version <= latest[key] && !isDeparture {
					s.change(func() {
						s.Anomalies = append(s.Anomalies, fmt.Sprintf("%s %s at %d came after %d", event.Type, key, version, latest[key]))
					})
				}
				latest[key] = version
				return event, true
			}), nil
		},
	}
}

func number(version string) uint64 {
	parsed, _ := strconv.ParseUint(version, 10, 64)
	return parsed
}
