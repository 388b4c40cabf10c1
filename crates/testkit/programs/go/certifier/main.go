// Command certifier is an ordinary cluster-wide operator that makes its CA as it runs.
//
// It takes NAME and NAMESPACE as arguments, and serves behind the Service of that name. It leads by the
// Lease NAME in kube-system. As the leader it sets its CA on the validating webhook configuration NAME,
// whose webhook refuses objects called "bad". It then registers a mutating configuration for the same
// kinds in every namespace, whose webhook annotates each object.
package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

	review "k8s.io/api/admission/v1"
	admission "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/cert"
)

func main() {
	name, namespace := os.Args[1], os.Args[2]
	chain, key, err := cert.GenerateSelfSignedCertKey(name+"."+namespace+".svc", nil, nil)
	if err != nil {
		log.Fatal(err)
	}
	go serve(must(tls.X509KeyPair(chain, key)))
	client := must(kubernetes.NewForConfig(must(rest.InClusterConfig())))
	leaderelection.RunOrDie(context.Background(), leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: "kube-system", Name: name},
			Client:     client.CoordinationV1(),
			LockConfig: resourcelock.ResourceLockConfig{Identity: namespace},
		},
		LeaseDuration: 120 * time.Second,
		RenewDeadline: 90 * time.Second,
		RetryPeriod:   2 * time.Second,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(ctx context.Context) { register(ctx, client, name, chain) },
			OnStoppedLeading: func() {},
		},
	})
}

func register(ctx context.Context, client kubernetes.Interface, name string, ca []byte) {
	validators := client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	shipped := must(validators.Get(ctx, name, metav1.GetOptions{}))
	check := &shipped.Webhooks[0]
	check.ClientConfig.CABundle = ca
	must(validators.Update(ctx, shipped, metav1.UpdateOptions{}))

	server := check.ClientConfig.DeepCopy()
	server.Service.Path = new("/annotate")
	second := &admission.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Webhooks: []admission.MutatingWebhook{{
			Name: "annotate.example.com", ClientConfig: *server, Rules: check.Rules,
			SideEffects: check.SideEffects, AdmissionReviewVersions: check.AdmissionReviewVersions,
		}},
	}
	must(client.AdmissionregistrationV1().MutatingWebhookConfigurations().Create(ctx, second, metav1.CreateOptions{}))
	fmt.Println("registered")
}

func serve(certificate tls.Certificate) {
	server := http.Server{
		Addr:      ":9443",
		Handler:   http.HandlerFunc(admit),
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}},
	}
	log.Fatal(server.ListenAndServeTLS("", ""))
}

func admit(writer http.ResponseWriter, request *http.Request) {
	var asked review.AdmissionReview
	if err := json.NewDecoder(request.Body).Decode(&asked); err != nil || asked.Request == nil {
		http.Error(writer, "not an AdmissionReview", http.StatusBadRequest)
		return
	}
	answer := review.AdmissionResponse{UID: asked.Request.UID, Allowed: true}
	if request.URL.Path == "/annotate" {
		answer.PatchType = new(review.PatchTypeJSONPatch)
		answer.Patch = []byte(`[{"op": "add", "path": "/metadata/annotations", "value": {"seen": "yes"}}]`)
	} else if asked.Request.Name == "bad" {
		answer.Allowed, answer.Result = false, &metav1.Status{Message: "the name is bad"}
	}
	if err := json.NewEncoder(writer).Encode(review.AdmissionReview{TypeMeta: asked.TypeMeta, Response: &answer}); err != nil {
		log.Print(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
