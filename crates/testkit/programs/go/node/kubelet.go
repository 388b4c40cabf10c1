package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"k8s.io/cri-streaming/pkg/streaming/portforward"
	"k8s.io/cri-streaming/pkg/streaming/remotecommand"
	"k8s.io/utils/exec"
)

const patience = 2 * time.Minute

func addKubelet(routes *http.ServeMux) {
	routes.HandleFunc("/containerLogs/{namespace}/{pod}/{container}", logs)
	routes.HandleFunc("/{verb}/{namespace}/{pod}/{container}", session)
	routes.HandleFunc("/portForward/{namespace}/{pod}", forward)
}

func podOf(request *http.Request) string {
	return request.PathValue("namespace") + "/" + request.PathValue("pod")
}

// logs writes one line and, when followed, never ends: only a proxy that streams passes it on.
func logs(w http.ResponseWriter, request *http.Request) {
	if request.FormValue("timestamps") == "true" {
		fmt.Fprint(w, time.Now().UTC().Format(time.RFC3339Nano), " ")
	}
	fmt.Fprintf(w, "log of %s\n", podOf(request))
	if request.FormValue("follow") == "true" {
		w.(http.Flusher).Flush()
		<-request.Context().Done()
	}
}

func session(w http.ResponseWriter, request *http.Request) {
	options, err := remotecommand.NewOptions(request)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	protocols := remotecommand.SupportedStreamingProtocols
	switch request.PathValue("verb") {
	case "exec":
		command := request.URL.Query()["command"]
		remotecommand.ServeExec(w, request, echo{}, podOf(request), "", "", command, options, patience, patience, protocols)
	case "attach":
		remotecommand.ServeAttach(w, request, echo{}, podOf(request), "", "", options, patience, patience, protocols)
	default:
		http.NotFound(w, request)
	}
}

func forward(w http.ResponseWriter, request *http.Request) {
	options, err := portforward.NewV4Options(request)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	portforward.ServePortForward(w, request, echo{}, podOf(request), "", options, patience, patience, portforward.SupportedProtocols)
}

// echo answers every stream with a line that says what was asked for, then with its own input.
type echo struct{}

// ExecInContainer exits with status 7 if the command is "fail".
func (echo) ExecInContainer(_ context.Context, pod, _, _ string, command []string, in io.Reader, out, _ io.WriteCloser, _ bool, _ <-chan remotecommand.TerminalSize, _ time.Duration) error {
	line := strings.Join(command, " ")
	if line == "fail" {
		return exec.CodeExitError{Err: fmt.Errorf("asked to fail"), Code: 7}
	}
	return reply(out, in, fmt.Sprintf("exec %s in %s", line, pod))
}

func (echo) AttachContainer(_ context.Context, pod, _, _ string, in io.Reader, out, _ io.WriteCloser, _ bool, _ <-chan remotecommand.TerminalSize) error {
	return reply(out, in, "attached to "+pod)
}

func (echo) PortForward(_ context.Context, pod, _ string, port int32, stream io.ReadWriteCloser) error {
	defer stream.Close()
	return reply(stream, stream, fmt.Sprintf("port %d of %s", port, pod))
}

func reply(out io.Writer, in io.Reader, line string) error {
	if _, err := fmt.Fprintln(out, line); err != nil || in == nil {
		return err
	}
	_, err := io.Copy(out, in)
	return err
}
