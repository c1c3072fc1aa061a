"""Messages as plain dictionaries, laid out by the schemas in Kafka's own client jar.

kafka-python lacks three of the requests, and forgives what Java does not. Here a null in a field that may not be null,
or a byte left over, is an error. Names are in snake case, and a field that a version lacks is left out.
"""

import io
import json
import re
import struct
import uuid
import zipfile
from functools import cache
from pathlib import Path
from typing import Any

Message = dict[str, Any]

NO_ID = uuid.UUID(int=0)
_NUMBERS = {"bool": ">?", "int8": ">b", "int16": ">h", "uint16": ">H", "int32": ">i", "int64": ">q", "float64": ">d"}
_BYTES = ("string", "bytes", "records")


@cache
def _within(versions: str, version: int) -> bool:
    if versions == "none":
        return False
    low, _, high = versions.replace("+", "-32767").partition("-")
    return int(low) <= version <= int(high or low)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _read_varint(source: io.BytesIO) -> int:
    [byte] = source.read(1)
    return byte if byte < 0x80 else byte & 0x7F | _read_varint(source) << 7


class Layout:
    """One version of one request or response."""

    def __init__(self, schema: Message, version: int) -> None:
        self.key: int = schema["apiKey"]
        self.flexible = _within(schema["flexibleVersions"], version)
        self._version = version
        self._shared = {each["name"]: each["fields"] for each in schema.get("commonStructs", [])}
        self._fields: list[Message] = schema["fields"]

    def encode(self, message: Message) -> bytes:
        return self._encode_struct(self._fields, message)

    def decode(self, data: bytes) -> Message:
        source = io.BytesIO(data)
        message = self._decode_struct(self._fields, source)
        assert not source.read(), f"bytes are left over after {message}"
        return message

    def _present(self, fields: list[Message]) -> list[Message]:
        return [field for field in fields if _within(field["versions"], self._version)]

    def _members(self, field: Message) -> list[Message]:
        members: list[Message] = field.get("fields") or self._shared[field["type"].removeprefix("[]")]
        return members

    def _nullable(self, field: Message) -> bool:
        return _within(field.get("nullableVersions", "none"), self._version)

    def _default(self, field: Message) -> Any:
        kind, default = field["type"], str(field.get("default", ""))
        if default == "null":
            return None
        if kind in _NUMBERS:
            return default == "true" if kind == "bool" else int(default or "0", 0)
        if kind.startswith("[]"):
            return []
        if kind in (*_BYTES, "uuid"):
            return {"string": default, "uuid": NO_ID}.get(kind, b"")
        return {member["name"]: self._default(member) for member in self._present(self._members(field))}

    def _encode_struct(self, fields: list[Message], values: Message) -> bytes:
        assert not (unknown := values.keys() - {field["name"] for field in fields}), f"no such field: {unknown}"
        plain = [field for field in self._present(fields) if "tag" not in field]
        parts = [self._encode(each, each["type"], values.get(each["name"], self._default(each))) for each in plain]
        return b"".join(parts) + b"\0" * self.flexible

    def _encode(self, field: Message, kind: str, value: Any) -> bytes:
        if kind in _NUMBERS:
            return struct.pack(_NUMBERS[kind], value)
        if kind == "uuid":
            return bytes(value.bytes)
        if kind not in _BYTES and not kind.startswith("[]"):
            if value is None:
                return b"\xff"
            marker = b"\1" * (self._nullable(field) and kind == field["type"])
            return marker + self._encode_struct(self._members(field), value)
        value = value.encode() if isinstance(value, str) else value
        size = -1 if value is None else len(value)
        length = _varint(size + 1) if self.flexible else struct.pack(">h" if kind == "string" else ">i", size)
        if kind in _BYTES:
            return length + (value or b"")
        return length + b"".join(self._encode(field, kind[2:], item) for item in value or [])

    def _decode_struct(self, fields: list[Message], source: io.BytesIO) -> Message:
        fields = self._present(fields)
        values = {
            each["name"]: self._default(each) if "tag" in each else self._decode(each, each["type"], source)
            for each in fields
        }
        tagged = {int(field["tag"]): field for field in fields if "tag" in field}
        for _ in range(_read_varint(source) if self.flexible else 0):
            field, data = tagged.get(_read_varint(source)), source.read(_read_varint(source))
            if field:
                values[field["name"]] = self._decode(field, field["type"], io.BytesIO(data))
        return values

    def _decode(self, field: Message, kind: str, source: io.BytesIO) -> Any:
        if kind in _NUMBERS:
            return struct.unpack(_NUMBERS[kind], source.read(struct.calcsize(_NUMBERS[kind])))[0]
        if kind == "uuid":
            return uuid.UUID(bytes=source.read(16))
        if kind not in _BYTES and not kind.startswith("[]"):
            absent = self._nullable(field) and kind == field["type"] and source.read(1) == b"\xff"
            return None if absent else self._decode_struct(self._members(field), source)
        fixed = "int16" if kind == "string" else "int32"
        size = _read_varint(source) - 1 if self.flexible else self._decode(field, fixed, source)
        if size < 0:
            assert self._nullable(field), f"{field['name']} may not be null in version {self._version}"
            return None
        if kind in _BYTES:
            return source.read(size).decode() if kind == "string" else source.read(size)
        return [self._decode(field, kind[2:], source) for _ in range(size)]


def _in_snake_case(entry: Message) -> Message:
    if "versions" in entry and "type" in entry:
        entry["name"] = re.sub(r"(?<!^)(?=[A-Z])", "_", entry["name"]).lower()
    return entry


class Schemas:
    def __init__(self, classpath: str) -> None:
        [jar] = Path(classpath).parent.glob("*kafka-clients*.jar")
        self._schemas: dict[str, Message] = {}
        with zipfile.ZipFile(jar) as archive:
            for name in archive.namelist():
                if found := re.fullmatch(r"common/message/(\w+(?:Request|Response))\.json", name):
                    text = re.sub(r"(?m)^\s*//.*$", "", archive.read(name).decode())
                    self._schemas[found[1]] = json.loads(text, object_hook=_in_snake_case)
        self.names = {each["apiKey"]: name[:-7] for name, each in self._schemas.items() if name.endswith("Request")}

    def request(self, api: str, version: int) -> Layout:
        return Layout(self._schemas[f"{api}Request"], version)

    def response(self, api: str, version: int) -> Layout:
        return Layout(self._schemas[f"{api}Response"], version)
