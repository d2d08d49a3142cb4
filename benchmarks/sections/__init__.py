"""The sections. Each is a function that takes a `Contest` and yields tables."""

SECTIONS = {
    "online": "against_peers:online",
    "tanh": "against_peers:tanh",
    "random": "against_peers:random_shapes",
    "step": "against_peers:step",
    "one-row": "against_peers:one_row",
    "batch": "against_peers:batch",
    "many-rows": "against_peers:many_rows",
    "threads": "threads:run",
    "cold-start": "cold_start:run",
    "features": "features:run",
    "streams": "streams:run",
    "footprint": "footprint:run",
}
