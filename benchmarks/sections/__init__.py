"""The sections. Each is a function that takes a `Contest` and yields tables."""

SECTIONS = {
    "online": "dense:online",
    "tiny": "dense:tiny",
    "larger": "dense:larger",
    "tanh": "dense:tanh",
    "step": "dense:step",
    "batch": "dense:batch",
    "one-row": "dense:one_row",
    "many-rows": "dense:many_rows",
    "narrow": "dense:narrow",
    "bfloat16": "bfloat16:run",
    "conv": "convolution:run",
    "cold-start": "cold_start:run",
    "steady": "steady:run",
    "threads": "threads:run",
    "features": "features:run",
    "calls": "calls:run",
    "streams": "streams:run",
    "footprint": "footprint:run",
}
