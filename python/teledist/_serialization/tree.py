"""Conversion between a model and a JSON tree, whose large arrays are stored separately.

A node is a primitive value, a list of nodes, or a dict whose only key is the name of a type.
Reading has two steps, with the migrations between them: `Decoder` gives plain data, and
`build_objects` validates that against the schema and instantiates the classes.
"""

from base64 import b64decode, b64encode
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .schema import CUSTOM_ATTRIBUTES, RECORDS, VALUES, RecordSchema, get_stored_name

# The dtype kinds that hold no pointers.
_PLAIN_KINDS = "biufcmMSU"
# Arrays up to this size stay in the tree. An archive member costs about 300 bytes and is slow to
# open, and a filter bank has thousands of small arrays.
_MAX_INLINE_BYTES = 1024
# Keys whose values are only labels. A label whose type has no stored form is stored as text.
_LABEL_KEYS = ("channel_names", "excluded_channels", "series_names", "names")


class UnsavableError(TypeError):
    """A value has no stored form. The arguments are its attribute path and the value."""


class NewerFormatError(Exception):
    """A file has a version or a type that this release does not know, as the argument says."""


@dataclass(eq=False)
class StoredRecord:
    """An object as a file holds it: the name of its type, and its values by stored key."""

    name: str
    fields: dict[str, Any]


def _collect_fields(record: Any, schema: RecordSchema) -> dict[str, Any]:
    """The values of `record` by stored key."""
    attributes = {
        name: value
        for name, value in (
            record._asdict() if hasattr(record, "_asdict") else vars(record)
        ).items()
        if name not in schema.transient
        and not isinstance(getattr(type(record), name, None), cached_property)
    }
    fields = {key: attributes.pop(x) for key, x in schema.attributes.items() if x in attributes}
    if attributes:
        fields[CUSTOM_ATTRIBUTES] = attributes
    schema.validate_keys(fields)
    # No output of a fitted model depends on a progress callback or a generator.
    if callable(fields.get("progress")):
        fields["progress"] = None
    if not isinstance(fields.get("random_state", 0), (int, np.integer)):
        fields["random_state"] = None
    if hasattr(record, "_get_stored_overrides"):
        fields |= record._get_stored_overrides()
    return fields


class Encoder:
    """Converts values to nodes, and collects their large `arrays`."""

    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []
        # A shared object is stored once. The reference to it prevents the reuse of its id.
        self._memo: dict[int, tuple[int, object]] = {}

    def encode_value(self, value: Any, attribute_path: str) -> Any:
        """The node of `value`. Errors name it by `attribute_path`."""
        if value is None or type(value) in (bool, int, float, str):
            return value
        if type(value) is list:
            return [self.encode_value(item, attribute_path) for item in value]
        if id(value) in self._memo:
            return {"same": self._memo[id(value)][0]}
        if isinstance(value, np.generic):
            return {"scalar": self._encode_array(np.asarray(value), attribute_path)}
        if type(value) in (np.ndarray, np.memmap):
            node: Any = {"array": self._encode_array(value, attribute_path)}
        elif (name := get_stored_name(type(value))) is None:
            raise UnsavableError(attribute_path, value)
        elif name in VALUES:
            return {name: self.encode_value(list(VALUES[name][0](value)), attribute_path)}
        else:
            node = {name: self._encode_record(value, RECORDS[name], attribute_path)}
        self._memo[id(value)] = len(self._memo), value
        return node

    def _encode_record(self, record: Any, schema: RecordSchema, attribute_path: str) -> Any:
        nodes = {}
        for key, value in _collect_fields(record, schema).items():
            if key in _LABEL_KEYS and type(value) is tuple:
                value = tuple(map(_make_label_storable, value))
            elif key == "time_name":
                value = _make_label_storable(value)
            nodes[key] = self.encode_value(
                value, f"{attribute_path}.{schema.attributes.get(key, '__dict__')}"
            )
        return nodes

    def _encode_array(self, array: NDArray[Any], attribute_path: str) -> Any:
        if array.dtype.kind in "OT":
            items = self.encode_value(array.ravel().tolist(), attribute_path)
            return [array.dtype.kind, array.shape, "C", items]
        if array.dtype.kind not in _PLAIN_KINDS:
            raise UnsavableError(attribute_path, array)
        # The memory order affects the rounding of matrix products.
        order: Any = "F" if array.flags.fnc else "C"
        if array.nbytes <= _MAX_INLINE_BYTES:
            return [array.dtype.str, array.shape, order, b64encode(array.tobytes(order)).decode()]
        self.arrays.append(np.asarray(array).ravel(order))
        return [array.dtype.str, array.shape, order, len(self.arrays) - 1]


def _make_label_storable(label: object) -> object:
    try:
        Encoder().encode_value(label, "")
    except UnsavableError:
        return str(label)
    return label


class Decoder:
    """Converts nodes to values, with a `StoredRecord` for each object."""

    def __init__(self, arrays: list[NDArray[Any]]) -> None:
        self._arrays = arrays
        self._memo: list[object] = []

    @property
    def records(self) -> list[StoredRecord]:
        """Every record decoded so far, once, and after the records that it holds."""
        return [value for value in self._memo if isinstance(value, StoredRecord)]

    def decode_node(self, node: Any) -> Any:
        """The value of `node`."""
        if isinstance(node, list):
            return [self.decode_node(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((name, content),) = node.items()
        if name == "same":
            return self._memo[content]
        if name == "scalar":
            return self._decode_array(*content)[()]
        if name in VALUES:
            return VALUES[name][1](*self.decode_node(content))
        if name == "array":
            self._memo.append(self._decode_array(*content))
        elif isinstance(content, dict):
            fields = {key: self.decode_node(value) for key, value in content.items()}
            self._memo.append(StoredRecord(name, fields))
        else:
            raise NewerFormatError(f"holds a {name!r}")
        return self._memo[-1]

    def _decode_array(self, dtype: str, shape: list[int], order: Any, content: Any) -> NDArray[Any]:
        if dtype in ("O", "T"):
            flat = np.fromiter(self.decode_node(content), object).astype(dtype)
        elif isinstance(content, str):
            flat = np.frombuffer(b64decode(content), dtype).copy()
        else:
            flat = self._arrays[content]
        return flat.reshape(shape, order=order)


def build_objects(root: StoredRecord) -> object:
    """The object that a record of the current format describes. Shared records stay shared."""
    instances: dict[StoredRecord, object] = {}

    def build_value(value: Any) -> Any:
        if isinstance(value, StoredRecord):
            if value not in instances:
                instances[value] = _build_instance(value.name, build_value(value.fields))
            return instances[value]
        if type(value) in (list, tuple):
            return type(value)(map(build_value, value))
        if type(value) is dict:
            return {key: build_value(item) for key, item in value.items()}
        return value

    return build_value(root)


def _build_instance(name: str, fields: dict[str, Any]) -> object:
    if name not in RECORDS:
        raise NewerFormatError(f"holds a {name!r}")
    schema = RECORDS[name]
    schema.validate_keys(fields)
    attributes = dict(fields.pop(CUSTOM_ATTRIBUTES, {}))
    attributes |= {schema.attributes[key]: value for key, value in fields.items()}
    if issubclass(schema.record_class, tuple):
        return schema.record_class(**attributes)
    instance = object.__new__(schema.record_class)
    vars(instance).update(attributes)
    return instance
