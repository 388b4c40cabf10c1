// Command metrics is a metrics API for the API server to aggregate.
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
	addMetrics(routes)
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", *port))
	if err != nil {
		log.Fatal(err)
	}
	log.Print("listening")
	log.Fatal(http.ServeTLS(listener, routes, *certificate, *key))
}
