import ast
import gc
import sys
import time

import numpy as np
import pytest

from edgeelm.cache import Cache
from edgeelm.streaming import Spool, in_parallel

ARRAYS = [np.arange(24, dtype=kind).reshape(2, 3, 4).T for kind in (np.uint8, np.float16, np.float32)]


@pytest.fixture
def restless_threads():
    """A thread pauses inside the parser, as it may when garbage is collected. That trips Python 3.11.7, for one."""
    usual = gc.get_threshold()
    gc.callbacks.append(lambda *_: sys._getframe().f_back.f_code is ast.parse.__code__ and time.sleep(0.001))
    gc.set_threshold(1, 10**9, 10**9)
    yield
    gc.set_threshold(*usual)
    gc.callbacks.pop()


def assert_read_back(read):
    def from_depth(depth, number):
        return from_depth(depth - 1, number) if depth else read(number)

    found = in_parallel(lambda turn: from_depth(turn % 7, turn % 3), range(150))
    for array, stored in zip(found, ARRAYS * 50, strict=True):
        np.testing.assert_array_equal(array, stored, strict=True)


def test_threads_share_a_spool(restless_threads):
    with Spool() as spool:
        for number, array in enumerate(ARRAYS):
            spool[number] = array
        assert_read_back(spool.__getitem__)


def test_threads_share_the_cache(restless_threads):
    cache = Cache(enabled=True)
    for number, array in enumerate(ARRAYS):
        cache.put(f"shared {number}", {"array": array})
    assert_read_back(lambda number: cache.get(f"shared {number}")["array"])
