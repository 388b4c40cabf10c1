// Command operator is an ordinary cluster-wide controller-runtime operator.
//
// It gives each Widget (lab.example.com/v1) an owned ConfigMap that holds the Widget's size and the
// "team" label of its Namespace. It takes the namespace for its leader's lease as an argument.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

const widgetAPI = "lab.example.com/v1"

func main() {
	flag.Parse()
	ctrl.SetLogger(klog.NewKlogr())
	if err := run(flag.Arg(0)); err != nil {
		log.Fatal(err)
	}
}

func run(leaseNamespace string) error {
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		LeaderElection:          true,
		LeaderElectionID:        "widget-operator",
		LeaderElectionNamespace: leaseNamespace,
		Metrics:                 metrics.Options{BindAddress: "0"},
		Client:                  client.Options{Cache: &client.CacheOptions{Unstructured: true}},
	})
	if err != nil {
		return err
	}
	widgets := reconciler{manager.GetClient()}
	err = ctrl.NewControllerManagedBy(manager).
		For(newWidget()).
		Owns(&corev1.ConfigMap{}).
		Watches(&corev1.Namespace{}, handler.EnqueueRequestsFromMapFunc(widgets.inNamespace)).
		Complete(widgets)
	if err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}

func newWidget() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": widgetAPI, "kind": "Widget"}}
}

type reconciler struct{ client.Client }

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	widget, namespace := newWidget(), &corev1.Namespace{}
	if err := r.Get(ctx, request.NamespacedName, widget); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if err := r.Get(ctx, client.ObjectKey{Name: request.Namespace}, namespace); err != nil {
		return ctrl.Result{}, err
	}
	size, _, err := unstructured.NestedInt64(widget.Object, "spec", "size")
	if err != nil {
		return ctrl.Result{}, err
	}
	owned := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: request.Namespace, Name: request.Name}}
	_, err = controllerutil.CreateOrUpdate(ctx, r.Client, owned, func() error {
		owned.Data = map[string]string{"size": fmt.Sprint(size), "team": namespace.Labels["team"]}
		return ctrl.SetControllerReference(widget, owned, r.Scheme())
	})
	return ctrl.Result{}, err
}

func (r reconciler) inNamespace(ctx context.Context, namespace client.Object) []ctrl.Request {
	fmt.Println("namespace", namespace.GetName())
	widgets := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": widgetAPI, "kind": "WidgetList"}}
	if err := r.List(ctx, widgets, client.InNamespace(namespace.GetName())); err != nil {
		log.Print(err)
	}
	var requests []ctrl.Request
	for _, widget := range widgets.Items {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&widget)})
	}
	return requests
}
