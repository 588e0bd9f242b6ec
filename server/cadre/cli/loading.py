"""Makes the imports of a command quick, since they are most of its start-up time."""

import gc
import linecache
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from threading import Thread


@contextmanager
def importing(to_ask_a_model: bool = False) -> Iterator[None]:
    """What survives one collection during imports lives for good, and is never looked at again."""
    usual = gc.get_threshold()
    gc.set_threshold(5000, 10**6, 10**6)
    if to_ask_a_model:
        # aiohttp loads certificates as it is imported, which another core can do meanwhile.
        for shared in ("asyncio", "attrs", "json"):  # Two threads could deadlock on these.
            import_module(shared)
        Thread(target=import_module, args=["aiohttp"]).start()
    yield
    linecache.clearcache()  # attrs keeps 1 MB of source there for lsprotocol's classes.
    gc.freeze()
    gc.set_threshold(*usual)
