__pyx_capi__: dict[str, object]
DTYPES: tuple[str, ...]
INITS: tuple[str | None, ...]
PRECISIONS: tuple[str | None, ...]
SCALES: tuple[str | None, ...]
SCALER_STATES: tuple[str, ...]

def optimizer_types(name: str) -> dict[str, type]: ...
