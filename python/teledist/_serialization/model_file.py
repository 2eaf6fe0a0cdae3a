"""The file of a saved model. docs/learning.md describes its format."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .archive import read_archive, remove_partial_files, write_archive
from .migrations import migrate_records
from .sketch_migrations import migrate_1_to_2, migrate_2_to_3
from .tree import Decoder, Encoder, NewerFormatError, StoredRecord, UnsavableError, build_objects

# Increment it, and add a migration, when the keys in `schema.py` change after a release.
VERSION = 8
# Formats 1 and 2 held only sketches. With the same kind, their readers report a file as newer.
_KIND = "teledist sketch"


class Savable:
    """Gives `save` to a dataclass that `schema.py` declares.

    A declared class may define `_get_stored_overrides()`, which returns values by stored key that
    replace those of its attributes.
    """

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `teledist.load`. It is replaced whole or not at all.

        A `progress` callback, and a generator as `random_state`, are stored as None.

        Raises
        ------
        NotFittedError
            If this is an estimator that has not been fitted.
        TypeError
            If it holds code of yours or of another library. The file is not touched.
        FileNotFoundError
            If the directory of `path` does not exist.
        """
        self._check_savable()
        encoder = Encoder()
        try:
            tree = encoder.encode_value(self, type(self).__name__)
        except UnsavableError as error:
            raise TypeError(_describe_unsavable(self, *error.args)) from None
        text = np.frombuffer(json.dumps(tree, separators=(",", ":")).encode(), np.uint8)
        header = {
            "kind": _KIND,
            "version": VERSION,
            "digest": _compute_digest([text, *encoder.arrays]),
        }
        arrays = {str(index): array for index, array in enumerate(encoder.arrays)}
        remove_partial_files(Path(path).resolve().parent)
        write_archive(Path(path), {"header": json.dumps(header), "tree": text, **arrays})

    def _check_savable(self) -> None:
        """Raise an error if there is nothing to save yet."""


def _describe_unsavable(model: object, attribute_path: str, value: object) -> str:
    cause = f"{attribute_path} holds a {type(value).__name__}"
    if value is model:
        cause = f"{attribute_path} is a subclass"
    advice = (
        "Give weights as a list of numbers, or use"
        if attribute_path.endswith(".weights")
        else "Use"
    )
    return (
        f"this model cannot be saved with save(): {cause}, and the file holds only data and "
        f"teledist's own types, so that loading it runs no code. {advice} pickle or joblib.dump "
        "(cloudpickle for a lambda), and load such a file only if you trust it"
    )


def _compute_digest(arrays: Sequence[NDArray[Any]]) -> str:
    """A hash of all members. The archive's own checksums do not detect a replaced member."""
    from hashlib import sha256

    digest = sha256()
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(array.view(np.uint8).data)
    return digest.hexdigest()


def load(path: str | os.PathLike[str]) -> Any:
    """Read what a `save` method wrote. No code in the file is run.

    Raises
    ------
    ValueError
        If the file is damaged, not a saved model, or from a newer teledist.
    """
    arrays = read_archive(Path(path), required="header")
    try:
        model = build_objects(_read_root_record(arrays))
        if not isinstance(model, Savable):
            raise TypeError(f"it holds a {type(model).__name__}")
    except NewerFormatError as error:
        raise ValueError(f"{path} is from a newer teledist: it {error}. Upgrade") from None
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(f"{path} is damaged, or not a saved model: {error!r}") from error
    return model


def _read_root_record(arrays: dict[str, NDArray[Any]]) -> StoredRecord:
    """The model in the `arrays` of a file of any format, migrated to the current one."""
    header = json.loads(str(arrays["header"]))
    version = header["version"]
    if header["kind"] != _KIND or version < 1:
        raise ValueError(f"its header has kind {header['kind']!r} and version {version}")
    if version > VERSION:
        raise NewerFormatError(f"has format version {version}, not {VERSION} or below")
    if version == 1:
        (header, arrays), version = migrate_1_to_2(header, arrays), 2
    if version == 2:
        records, version = migrate_2_to_3(header, arrays), 3
    else:
        large_arrays = [arrays[str(index)] for index in range(len(arrays) - 2)]
        if _compute_digest([arrays["tree"], *large_arrays]) != header["digest"]:
            raise ValueError("it was changed after it was saved")
        decoder = Decoder(large_arrays)
        decoder.decode_node(json.loads(arrays["tree"].tobytes()))
        records = decoder.records
    migrate_records(records, version)
    return records[-1]
