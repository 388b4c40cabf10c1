"""A kopf operator that prints `seen NAMESPACE/NAME` for each new custom object of one group."""

import kopf


@kopf.on.create("kopf.example.test", kopf.EVERYTHING)
def created(namespace: str | None, name: str | None, **_: object) -> None:
    print(f"seen {namespace}/{name}", flush=True)
