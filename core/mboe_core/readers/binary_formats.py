"""Recognising binary files that users give where text is needed, so that the error names the format and a fix."""

import re
from typing import NamedTuple

from mboe_core.errors import MboeError

SIGNATURE_BYTES = 16
_SAVE_AS_TABLE = "Save it as CSV UTF-8, with a name that ends in .csv."
_SAVE_AS_TEXT = "Save its text as a .txt file."
_UNPACK = "Unpack it. A single file may stay compressed if its name ends in .gz, .zst or .bz2."
_CONVERT = "Export its rows as .parquet, .csv or .jsonl."


class BinaryFormat(NamedTuple):
    """A format that mboe cannot read: what to call it, and the sentence that tells the user how to convert it."""

    description: str
    fix: str

    def refusal(self, name: object) -> MboeError:
        """Return the error for an input in this format. `name` is its path, or whatever else the user knows it by."""
        return MboeError(f"{name} is {self.description}, which mboe cannot read as text. {self.fix}")


_PDF = BinaryFormat("a PDF document", _SAVE_AS_TEXT)
_ARCHIVE = BinaryFormat("an archive or a compressed file", _UNPACK)
_BY_SUFFIX = {
    (".xlsx", ".xlsm", ".xlsb", ".xls"): BinaryFormat("an Excel workbook", _SAVE_AS_TABLE),
    (".ods",): BinaryFormat("a spreadsheet", _SAVE_AS_TABLE),
    (".docx", ".odt"): BinaryFormat("a word processor's document", _SAVE_AS_TEXT),
    (".pptx", ".odp"): BinaryFormat("a presentation", _SAVE_AS_TEXT),
    (".epub",): BinaryFormat("an e-book", _SAVE_AS_TEXT),
    (".pdf",): _PDF,
    (".zip", ".tar", ".tgz", ".xz", ".7z", ".rar"): _ARCHIVE,
    (".avro", ".orc", ".feather", ".arrow"): BinaryFormat("a table in a binary format", _CONVERT),
}
# Regular expressions for a file's first bytes, its magic number. No text begins with any of them.
_BY_SIGNATURE = {
    rb"PK\x03\x04": BinaryFormat(
        "an Office file, such as .xlsx or .docx, or another ZIP archive",
        "Save a sheet as CSV UTF-8 and a document as plain text, or unpack the archive. Renaming it is not enough.",
    ),
    # Microsoft's compound file format, which Office used before it moved to ZIP.
    rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": BinaryFormat(
        "an Office file, such as .xls or .doc",
        "Save a sheet as CSV UTF-8, and a document as plain text. Renaming it is not enough.",
    ),
    rb"%PDF-\d\.\d": _PDF,
    rb"\x1f\x8b\x08|\x28\xb5\x2f\xfd|BZh\d1AY&SY|\xfd7zXZ\x00": _ARCHIVE,  # gzip, Zstandard, bzip2 and xz
    rb"PAR1\x15": BinaryFormat("a Parquet file", "Give it as a file whose name ends in .parquet."),
    rb"SQLite format 3\x00": BinaryFormat("an SQLite database", _CONVERT),
    rb"\x89PNG\r\n|\xff\xd8\xff": BinaryFormat("an image", "Leave it out."),  # PNG and JPEG
}


def refuse_by_suffix(name: object, suffix: str) -> None:
    """Raise an error that names the format, if the lower-case `suffix` belongs to a binary format."""
    for suffixes, binary_format in _BY_SUFFIX.items():
        if suffix in suffixes:
            raise binary_format.refusal(name)


def refuse_by_signature(name: object, first_bytes: bytes) -> None:
    """Raise an error that names the format, if the first bytes are a binary format's. This catches renamed files."""
    for signature, binary_format in _BY_SIGNATURE.items():
        if re.match(signature, first_bytes):
            raise binary_format.refusal(name)
