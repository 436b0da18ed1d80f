"""polyc's own machine code, such as the thread runtime, by way of the cache."""

from __future__ import annotations

from collections.abc import Callable

from polyc.backend import loader, target
from polyc.driver import cache
from polyc.driver.fingerprint import compiler_version, digest


def start_runtime() -> None:
    loader.start(lambda: host_image("runtime", loader.runtime_image))


def host_image(name: str, generate: Callable[[], bytes]) -> bytes:
    """An object image for this CPU, from the cache if it is there."""
    return cache.remembered(f"{name}-{digest(compiler_version(), target.host())}", generate)
