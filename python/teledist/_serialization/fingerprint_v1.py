"""The fingerprint of a checkpoint of format 1: joblib's hash of the pickled job.

A pickle names the module of each class. So that stored fingerprints keep matching, classes that
have moved since are hashed under their original module name.
"""

import pickle
import struct
from collections.abc import Iterator

import numpy as np
from joblib.hashing import NumpyHasher

_CURRENT_MODULE = "teledist._distance.custom_classes"
_ORIGINAL_MODULE = "teledist._foreign"

# The header of a pickle of protocol 4 or 5: the protocol, and the size of the first frame.
_PICKLE_HEADER = struct.Struct("<cBcQ")


def compute_fingerprints(identity: object) -> Iterator[str]:
    """A job's fingerprint under Python 3.13 or older, and under later ones."""
    return (str(_Hasher(protocol).hash(identity)) for protocol in (4, 5))


class _Hasher(NumpyHasher):  # type: ignore[misc]
    """joblib pickles a dtype with Python's default protocol. This uses `dtype_protocol`."""

    def __init__(self, dtype_protocol: int) -> None:
        super().__init__("sha1", coerce_mmap=True)
        self._dtype_protocol = dtype_protocol

    def save(self, value: object) -> None:
        if isinstance(value, np.dtype):
            self._hash.update(b"_HASHED_DTYPE" + pickle.dumps(value, self._dtype_protocol))
        elif (
            isinstance(value, type)
            and value.__module__ == _CURRENT_MODULE
            and id(value) not in self.memo
        ):
            self.write(pickle.GLOBAL + f"{_ORIGINAL_MODULE}\n{value.__qualname__}\n".encode())
            self.memoize(value)
        else:
            super().save(_restore_module_name(value) if isinstance(value, bytes) else value)


def _restore_module_name(data: bytes) -> bytes:
    """Restore the original module name in a pickled `Metric`. Other bytes are unchanged."""
    current, original = (
        pickle.SHORT_BINUNICODE + bytes([len(module)]) + module.encode()
        for module in (_CURRENT_MODULE, _ORIGINAL_MODULE)
    )
    if not (data.startswith(pickle.PROTO) and data.startswith(current, _PICKLE_HEADER.size)):
        return data
    *opcodes, size = _PICKLE_HEADER.unpack_from(data)
    header = _PICKLE_HEADER.pack(*opcodes, size - len(current) + len(original))
    return header + original + data[_PICKLE_HEADER.size + len(current) :]
