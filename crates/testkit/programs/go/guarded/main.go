// Command guarded does with client-go, in protobuf, what an operator does outside its namespace.
//
// It leads by the Lease NAME in kube-system. As the leader it creates a validating and a mutating
// webhook configuration called NAME, and updates the first from its own idea of it. On SIGTERM it
// releases the Lease. It takes NAME as its argument. The webhooks have no rules, so nothing calls them.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	admission "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

func main() {
	name := os.Args[1]
	config := must(clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG")))
	config.ContentType = runtime.ContentTypeProtobuf
	client := must(kubernetes.NewForConfig(config))
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: "kube-system", Name: name},
			Client:     client.CoordinationV1(),
			LockConfig: resourcelock.ResourceLockConfig{Identity: "guarded"},
		},
		LeaseDuration:   60 * time.Second,
		RenewDeadline:   30 * time.Second,
		RetryPeriod:     200 * time.Millisecond,
		ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(ctx context.Context) { register(ctx, client, name) },
			OnStoppedLeading: func() {},
		},
	})
}

func register(ctx context.Context, client kubernetes.Interface, name string) {
	meta := metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": "guarded"}}
	service := admission.WebhookClientConfig{Service: &admission.ServiceReference{Namespace: name, Name: name}}
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"theirs": "yes"}}
	conditions := []admission.MatchCondition{{Name: "theirs", Expression: "true"}, {Name: "scope", Expression: "true"}}
	none, versions := admission.SideEffectClassNone, []string{"v1"}

	validating := &admission.ValidatingWebhookConfiguration{ObjectMeta: meta, Webhooks: []admission.ValidatingWebhook{{
		Name: "a.example.com", ClientConfig: service, SideEffects: &none, AdmissionReviewVersions: versions,
		NamespaceSelector: selector, ObjectSelector: selector, MatchConditions: conditions,
	}}}
	validators := client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	validating.ResourceVersion = must(validators.Create(ctx, validating, metav1.CreateOptions{})).ResourceVersion
	must(validators.Update(ctx, validating, metav1.UpdateOptions{}))

	mutating := &admission.MutatingWebhookConfiguration{ObjectMeta: meta, Webhooks: []admission.MutatingWebhook{{
		Name: "a.example.com", ClientConfig: service, SideEffects: &none, AdmissionReviewVersions: versions,
		NamespaceSelector: selector, ObjectSelector: selector, MatchConditions: conditions,
	}}}
	mutators := client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	must(mutators.Create(ctx, mutating, metav1.CreateOptions{}))
	fmt.Println("registered")
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
