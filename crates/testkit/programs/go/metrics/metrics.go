package main

import (
	"encoding/json"
	"log"
	"net/http"
	"time"
)

const metricsAPI = "metrics.k8s.io/v1beta1"

type object = map[string]any

// addMetrics reports one pod, "measured", in whichever namespace is asked about. Like the real
// metrics API, its lists have no resource version and cannot be watched.
func addMetrics(routes *http.ServeMux) {
	routes.HandleFunc("/apis/"+metricsAPI, func(w http.ResponseWriter, _ *http.Request) {
		pods := object{"name": "pods", "singularName": "", "namespaced": true, "kind": "PodMetrics", "verbs": []string{"get", "list"}}
		respond(w, object{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": metricsAPI, "resources": []object{pods}})
	})
	routes.HandleFunc("/apis/"+metricsAPI+"/namespaces/{namespace}/pods", func(w http.ResponseWriter, request *http.Request) {
		pod := object{
			"metadata":   object{"name": "measured", "namespace": request.PathValue("namespace")},
			"timestamp":  time.Now().UTC().Format(time.RFC3339),
			"window":     "10s",
			"containers": []object{{"name": "main", "usage": object{"cpu": "42m", "memory": "7Mi"}}},
		}
		respond(w, object{"kind": "PodMetricsList", "apiVersion": metricsAPI, "metadata": object{}, "items": []object{pod}})
	})
}

func respond(w http.ResponseWriter, body object) {
	w.Header().Set("Content-Type", "application/json")
	if err := json.NewEncoder(w).Encode(body); err != nil {
		log.Print(err)
	}
}
