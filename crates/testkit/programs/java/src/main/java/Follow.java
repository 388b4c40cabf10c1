import io.fabric8.kubernetes.api.model.ConfigMap;
import io.fabric8.kubernetes.client.KubernetesClient;
import io.fabric8.kubernetes.client.KubernetesClientBuilder;
import io.fabric8.kubernetes.client.informers.ResourceEventHandler;
import io.fabric8.kubernetes.client.informers.cache.Cache;

/** A fabric8 informer that prints "seen NAMESPACE/NAME" for the ConfigMaps of all namespaces. */
public final class Follow implements ResourceEventHandler<ConfigMap> {
  private Follow() {}

  /** Runs until the informer fails. It watches over a WebSocket, as fabric8 does by default. */
  public static void main(String[] args) {
    try (KubernetesClient client = new KubernetesClientBuilder().build()) {
      var informer = client.configMaps().inAnyNamespace().inform(new Follow());
      informer.stopped().toCompletableFuture().join();
    }
  }

  @Override
  public void onAdd(ConfigMap added) {
    System.out.println("seen " + Cache.metaNamespaceKeyFunc(added));
  }

  @Override
  public void onUpdate(ConfigMap before, ConfigMap after) {
    onAdd(after);
  }

  @Override
  public void onDelete(ConfigMap deleted, boolean missedItsLastState) {
    onAdd(deleted);
  }
}
