import bz2
import io
import random

import numpy as np
import pytest

from mboe_pipeline.dumps import bzip2


@pytest.fixture(autouse=True, params=[0, 1 << 30], ids=["without the GIL", "with it"])
def reader(request, monkeypatch):
    monkeypatch.setattr(bzip2, "MIN_BYTES_WITHOUT_GIL", request.param)


def read(packed):
    return b"".join(bzip2.blocks(io.BytesIO(packed), 0, lambda _: False))


def noise(seed, size):
    chance = random.Random(seed)
    alphabet = chance.sample(range(256), chance.choice([1, 2, 30, 256]))
    return b"".join(bytes([byte]) * chance.choice([1, 1, 1, 4, 5]) for byte in chance.choices(alphabet, k=size))


@pytest.mark.parametrize("seed", range(4))
def test_ordinary_blocks_are_decoded_without_libbz2(seed, monkeypatch):
    parts = [noise(seed * 10 + number, size) for number, size in enumerate((1, 2, 7, 300, 5000, 150_000))]
    packed = b"".join(bz2.compress(part, 1) for part in parts)
    monkeypatch.delattr(bz2, "BZ2Decompressor")
    assert read(packed) == b"".join(parts)


def test_blocks_that_end_at_every_bit_of_a_byte_are_read_quietly(capfd):
    parts = [noise(seed, 50) for seed in range(80)]
    assert read(b"".join(map(bz2.compress, parts))) == b"".join(parts)
    assert capfd.readouterr() == ("", "")


def test_a_file_larger_than_the_window_is_read_whole(monkeypatch):
    monkeypatch.setattr(bzip2, "MAX_BLOCK_BYTES", 2000)
    parts = [noise(seed, 7 * seed + 1) for seed in range(80)]
    assert read(b"".join(map(bz2.compress, parts))) == b"".join(parts)


@pytest.mark.parametrize("extra", [-1, 0, 1])
def test_a_block_of_long_runs_is_whole_however_large(extra):
    data = b"a" * (bzip2.MAX_BLOCK_BYTES + extra)
    assert read(bz2.compress(data)) == data


def test_a_randomised_block_is_left_to_libbz2():
    # Randomising first changes a block's 618th byte, so a shorter block needs only the flag.
    packed = bytearray(bz2.compress(b"an old block"))
    packed[14] |= 0x80
    assert read(packed) == b"an old block"


def test_a_flipped_bit_in_a_block_is_refused_quietly_or_changes_nothing(capfd):
    data = b"<page>the oak and the elm</page>" * 3 + noise(3, 60)
    packed = bz2.compress(data)
    refused = 0
    bits = range(10 * 8, (len(packed) - 11) * 8)
    for bit in bits:
        damaged = bytearray(packed)
        damaged[bit >> 3] ^= 128 >> (bit & 7)
        try:
            assert read(damaged) == data, bit
        except (OSError, EOFError):
            refused += 1
    assert refused > len(bits) * 0.8
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("mark", [bzip2.BLOCK, bzip2.END_OF_STREAM])
def test_a_mark_is_found_at_every_bit_position(mark):
    for place in range(80):
        size = place // 8 + 7
        data = np.frombuffer((mark << (8 * size - place - bzip2.MARK_BITS)).to_bytes(size), np.uint8).copy()
        for start in range(place + 1):
            assert bzip2._next_mark(data, bzip2._PAIRS, start) == (place, mark == bzip2.BLOCK)
        assert bzip2._next_mark(data, bzip2._PAIRS, place + 1) == (-1, False)
