"""A kopf operator that prints `seen NAMESPACE/NAME` for each new custom object of one group."""

import kopf


@kopf.on.create("kopf.example.test", kopf.EVERYTHING)
async def created(namespace: str | None, name: str | None, **_: object) -> None:
    # Async, so that handlers share one thread and their lines never interleave.
    print(f"seen {namespace}/{name}", flush=True)
