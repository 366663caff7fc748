"""A saved model's files as plain bytes, for a pickle."""

import tempfile
from pathlib import Path

from mboe_train.model.predictor import Predictor
from mboe_train.saved import saving


def packed(predictor: Predictor) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as scratch:
        saving.save(predictor, path := Path(scratch, "model"), force=False)
        return {file.relative_to(path).as_posix(): file.read_bytes() for file in path.rglob("*") if file.is_file()}


def unpacked(files: dict[str, bytes], device: str | None) -> Predictor:
    """Weights that are mapped stay readable after their files are removed."""
    with tempfile.TemporaryDirectory() as scratch:
        for name, contents in files.items():
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).write_bytes(contents)
        return saving.load(Path(scratch), None, device)
