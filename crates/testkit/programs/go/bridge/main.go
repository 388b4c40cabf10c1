// Command bridge carries TCP connections across the edge of a test node's network namespace. It runs
// inside, and meets the test on Unix sockets.
//
//	bridge in SOCKET            each caller on SOCKET sends "HOST:PORT\n", and gets "\n" once it is joined to that
//	bridge out SOCKET ADDRESS   each caller on ADDRESS is joined to SOCKET
package main

import (
	"bufio"
	"io"
	"log"
	"net"
	"os"
	"strings"
	"time"
)

func main() {
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "in":
		serve("unix", args[1], func(caller net.Conn, sent *bufio.Reader) (net.Conn, error) {
			address, err := sent.ReadString('\n')
			if err != nil {
				return nil, err
			}
			server, err := net.DialTimeout("tcp", strings.TrimSpace(address), 5*time.Second)
			if err == nil {
				// If the caller has gone, the copy that follows ends at once.
				_, _ = caller.Write([]byte("\n"))
			}
			return server, err
		})
	case len(args) == 3 && args[0] == "out":
		serve("tcp", args[2], func(net.Conn, *bufio.Reader) (net.Conn, error) { return net.Dial("unix", args[1]) })
	default:
		log.Fatal("usage: bridge in SOCKET | bridge out SOCKET ADDRESS")
	}
}

type dialer func(caller net.Conn, sent *bufio.Reader) (net.Conn, error)

func serve(network, address string, dial dialer) {
	listener, err := net.Listen(network, address)
	if err != nil {
		log.Fatal(err)
	}
	log.Print("listening")
	for {
		caller, err := listener.Accept()
		if err != nil {
			log.Fatal(err)
		}
		go join(caller, dial)
	}
}

// join dials once, so that a refused connection reaches the caller as a closed one.
func join(caller net.Conn, dial dialer) {
	defer caller.Close()
	sent := bufio.NewReader(caller)
	server, err := dial(caller, sent)
	if err != nil {
		log.Print(err)
		return
	}
	defer server.Close()
	done := make(chan struct{})
	go func() {
		pour(server, sent)
		close(done)
	}()
	pour(caller, server)
	<-done
}

// pour copies one direction, and passes its end on. An error ends the stream as a close does.
func pour(to net.Conn, from io.Reader) {
	_, _ = io.Copy(to, from)
	_ = to.(interface{ CloseWrite() error }).CloseWrite()
}
