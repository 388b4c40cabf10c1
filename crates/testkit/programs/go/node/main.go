// Command node stands in for what a cluster with no nodes lacks: a kubelet's streaming endpoints,
// and a metrics API to aggregate. It has no containers and starts no process.
package main

import (
	"flag"
	"log"
	"net"
	"net/http"
)

func main() {
	port := flag.String("port", "", "loopback port to serve on")
	certificate := flag.String("cert", "", "serving certificate")
	key := flag.String("key", "", "its key")
	flag.Parse()

	routes := http.NewServeMux()
	addKubelet(routes)
	addMetrics(routes)
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", *port))
	if err != nil {
		log.Fatal(err)
	}
	log.Print("listening")
	log.Fatal(http.ServeTLS(listener, routes, *certificate, *key))
}
