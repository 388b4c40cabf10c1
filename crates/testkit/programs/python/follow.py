"""Lists the ConfigMaps of all namespaces, a page at a time, then watches them.

Prints `seen NAMESPACE/NAME` for each, with the official Python client.
"""

# The client's models have types, but its loader and its watch have none.
# mypy: allow-untyped-calls

from kubernetes import client, config, watch


def report(item: client.V1ConfigMap) -> None:
    assert item.metadata
    print(f"seen {item.metadata.namespace}/{item.metadata.name}", flush=True)


def main() -> None:
    config.load_kube_config()
    list_all = client.CoreV1Api().list_config_map_for_all_namespaces
    token = None
    while True:
        page = list_all(limit=1, _continue=token)
        assert page.metadata
        for item in page.items:
            report(item)
        token = page.metadata._continue
        if not token:
            break
    for event in watch.Watch().stream(list_all, resource_version=page.metadata.resource_version):
        report(event["object"])


if __name__ == "__main__":
    main()
