"""Runs of tokens that overlap."""

import numpy as np

from mboe_core.native.jit import Array, kernel
from mboe_core.native.strings import readonly


@kernel
def _best_around(first: Array, last: Array, values: Array, by_token: Array, out: Array) -> None:
    for span in range(len(first)):
        for token in range(first[span], last[span]):
            by_token[token] = max(by_token[token], values[span])
    for span in range(len(first)):
        for token in range(first[span], last[span]):
            out[span] = max(out[span], by_token[token])


def best_around(first: Array, last: Array, values: Array) -> Array:
    """For each span, the greatest value among those that overlap it, itself included. Values are not negative."""
    by_token = np.zeros(last.max(initial=0), np.float32)
    out = np.zeros(len(first), np.float32)
    _best_around(readonly(first), readonly(last), readonly(values.astype(np.float32)), by_token, out)
    return out


@kernel
def _claim(first: Array, last: Array, taken: Array, out: Array) -> None:
    for span in range(len(first)):
        for token in range(first[span], last[span]):
            out[span] &= not taken[token]
        if out[span]:
            for token in range(first[span], last[span]):
                taken[token] = True


def first_come(first: Array, last: Array) -> Array:
    """Which spans are kept, if each in turn is kept unless it overlaps a kept one."""
    out = np.ones(len(first), np.bool_)
    _claim(readonly(first), readonly(last), np.zeros(last.max(initial=0), np.bool_), out)
    return out
