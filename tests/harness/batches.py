"""Record batches built and parsed byte by byte, so that a test can state any field, a false one included."""

import gzip
import struct
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cramjam
from crc32c import crc32c
from kafka.record.default_records import DefaultRecordBatch

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
HEADER = struct.Struct(">qiibIhiqqqhii")
TRANSACTIONAL, CONTROL = 0x10, 0x20


@dataclass(frozen=True)
class Record:
    value: bytes | None
    key: bytes | None = None
    timestamp: int | None = None
    offset: int = -1


@dataclass(frozen=True)
class Batch:
    base_offset: int
    last_offset: int
    leader_epoch: int
    attributes: int
    max_timestamp: int
    data: bytes

    @property
    def codec(self) -> str:
        return CODECS[self.attributes & 7]

    @property
    def is_control(self) -> bool:
        return bool(self.attributes & CONTROL)

    def records(self) -> list[Record]:
        body = _DECOMPRESS[self.codec](self.data[HEADER.size :])
        plain = self.data[:21] + struct.pack(">h", self.attributes & ~7) + self.data[23 : HEADER.size] + body
        return [Record(each.value, each.key, each.timestamp, each.offset) for each in DefaultRecordBatch(plain)]


def now_ms() -> int:
    return int(time.time() * 1000)


def varint(number: int) -> bytes:
    rest, data = (number << 1) ^ (number >> 63), bytearray()
    while rest > 0x7F:
        data.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*data, rest])


def lz4_frame(data: bytes, linked: bool = False) -> bytes:
    compressor = cramjam.lz4.Compressor(block_linked=linked)
    compressor.compress(data)
    return bytes(compressor.finish())


def zstd_stream(data: bytes) -> bytes:
    """As Java writes it: a frame that does not state its content's size."""
    compressor = cramjam.zstd.Compressor()
    compressor.compress(data)
    return bytes(compressor.finish())


def xerial_snappy(data: bytes) -> bytes:
    """As Java writes it: a header, then blocks with their lengths."""
    blocks = [bytes(cramjam.snappy.compress_raw(data[at : at + 32768])) for at in range(0, len(data), 32768)]
    return b"\x82SNAPPY\0" + struct.pack(">ii", 1, 1) + b"".join(struct.pack(">i", len(b)) + b for b in blocks)


def _unsnappy(data: bytes) -> bytes:
    if not data.startswith(b"\x82SNAPPY\0"):
        return bytes(cramjam.snappy.decompress_raw(data))
    at, plain = 16, b""
    while at < len(data):
        [size] = struct.unpack_from(">i", data, at)
        plain += bytes(cramjam.snappy.decompress_raw(data[at + 4 : at + 4 + size]))
        at += 4 + size
    return plain


COMPRESS: dict[str, Callable[[bytes], bytes]] = {
    "none": bytes,
    "gzip": gzip.compress,
    "snappy": lambda data: bytes(cramjam.snappy.compress_raw(data)),
    "lz4": lz4_frame,
    "zstd": zstd_stream,
}
_DECOMPRESS: dict[str, Callable[[bytes], bytes]] = {
    "none": bytes,
    "gzip": gzip.decompress,
    "snappy": _unsnappy,
    "lz4": lambda data: bytes(cramjam.lz4.decompress(data)),
    "zstd": lambda data: bytes(cramjam.zstd.decompress(data)),
}


def encode_record(record: Record, offset_delta: int = 0, timestamp_delta: int = 0) -> bytes:
    body = b"\0" + varint(timestamp_delta) + varint(offset_delta)
    for field in (record.key, record.value):
        body += varint(-1) if field is None else varint(len(field)) + field
    return varint(len(body) + 1) + body + varint(0)


def build(
    items: Sequence[Record | bytes],
    codec: str = "none",
    *,
    compress: Callable[[bytes], bytes] | None = None,
    producer: tuple[int, int, int] = (-1, -1, -1),
    flags: int = 0,
    count: int | None = None,
    max_timestamp: int | None = None,
) -> bytes:
    """One batch with a true CRC. `producer` is (id, epoch, first sequence); `compress` may return any bytes."""
    records = [Record(item) if isinstance(item, bytes) else item for item in items]
    now = now_ms()
    times = [now if record.timestamp is None else record.timestamp for record in records]
    plain = b"".join(encode_record(record, at, times[at] - times[0]) for at, record in enumerate(records))
    count = len(records) if count is None else count
    latest = max(times) if max_timestamp is None else max_timestamp
    checked = struct.pack(">hiqqqhii", CODECS.index(codec) | flags, count - 1, times[0], latest, *producer, count)
    checked += (compress or COMPRESS[codec])(plain)
    return struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, crc32c(checked)) + checked


def parse(data: bytes) -> list[Batch]:
    """The whole batches in `data`, CRCs checked. A fetch may end in part of a batch, which is passed over."""
    batches, at = [], 0
    while at + HEADER.size <= len(data):
        base, length, epoch, magic, crc, attributes, last_delta, _, latest, *_ = HEADER.unpack_from(data, at)
        end = at + 12 + length
        if end > len(data):
            break
        assert (magic, crc) == (2, crc32c(data[at + 21 : end])), f"the batch at offset {base} is damaged"
        batches.append(Batch(base, base + last_delta, epoch, attributes, latest, data[at:end]))
        at = end
    return batches
