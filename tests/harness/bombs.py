"""Batches that inflate enormously."""

import zlib

import cramjam

from harness import batches
from harness.batches import varint
from harness.partitions import MEGABYTE


def with_body(codec: str, body: bytes, count: int = 1) -> bytes:
    return batches.build([b""], codec, compress=lambda _: body, count=count)


def bomb(codec: str, megabytes: int) -> bytes:
    """A well-formed batch of one record whose value is that many zeros."""
    size = megabytes * MEGABYTE
    front = bytes(3) + varint(-1) + varint(size)
    pieces = [varint(len(front) + size + 1) + front, *[bytes(MEGABYTE)] * megabytes, b"\0"]
    if codec == "gzip":
        deflate = zlib.compressobj(1, wbits=31)
        return with_body(codec, b"".join(map(deflate.compress, pieces)) + deflate.flush())
    if codec == "snappy":
        header = batches.xerial_snappy(b"")
        blocks = {piece: batches.xerial_snappy(piece).removeprefix(header) for piece in set(pieces)}
        return with_body(codec, header + b"".join(blocks[piece] for piece in pieces))
    compressor = cramjam.zstd.Compressor(1) if codec == "zstd" else cramjam.lz4.Compressor(1, block_linked=False)
    for piece in pieces:
        compressor.compress(piece)
    body = bytearray(bytes(compressor.finish()))
    if codec == "zstd":
        body[5] = 0x88  # A window of 128 MB, which the decoder must keep.
    return with_body(codec, bytes(body))
