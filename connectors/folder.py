"""Records from a folder of images."""

from pathlib import Path

from connectors.errors import InputError
from connectors.record import Position, Record
from connectors.table import Row

SUFFIXES = {".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".png", ".ppm", ".pgm", ".tif"}
SUFFIXES |= {".tiff", ".webp"}


def read_folder(folder: Path, rows: list[Row] | None = None) -> list[Record]:
    """List the images that the table's rows name, or else all of them in name order.

    Without a table, the subfolder that an image is in gives its label.
    """
    if not folder.is_dir():
        raise InputError(f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}")
    if rows is None:
        files = sorted(_image_files(folder))
        if not files:
            raise InputError(f"{folder} holds no images ({', '.join(sorted(SUFFIXES))})")
        return [
            Record(Position("", 0, i), file, folder / file, label=Path(file).parent.name or None)
            for i, file in enumerate(files)
        ]
    if missing := [row for row in rows if not (folder / row.file).is_file()]:
        raise InputError(
            f"line {missing[0].line} of the table names {missing[0].file}, which is not in "
            f"{folder} ({len(missing)} of {len(rows)} files are missing)"
        )
    return [
        Record(Position("", 0, i), r.file, folder / r.file, r.key, r.time, r.label, r.concepts)
        for i, r in enumerate(rows)
    ]


def _image_files(folder: Path) -> list[str]:
    paths = (p.relative_to(folder) for p in folder.rglob("*") if p.suffix.lower() in SUFFIXES)
    return [
        path.as_posix()
        for path in paths
        if not any(part.startswith(".") for part in path.parts) and (folder / path).is_file()
    ]
