"""Fetching IXI's T1 scans and their ages."""

import shutil
import tarfile
from pathlib import Path, PurePosixPath

from kdbench.errors import UserError
from kdbench.files import atomic, read_json, write_json
from kdbench.runner.display import say
from kdbench.runner.downloads import Order, fetch
from kdbench.tables import NoSuchTable, read_table
from kdbench_suites.brain_age.readers.ixi import COLUMNS, FILE_NAME

SITE = "https://biomedic.doc.ic.ac.uk/brain-development/downloads/IXI"
ARCHIVE, ARCHIVE_CHECKSUM = "IXI-T1.tar", "md5:34901a0593b41dd19c1a1f746eac2d58"
TABLE = "IXI.xls"


def download_ixi(order: Order, checksum: str = ARCHIVE_CHECKSUM) -> None:
    if order.cases:
        raise UserError("IXI comes as one archive, so --cases cannot choose from it.")
    site, folder = order.mirror or SITE, order.folder
    # No checksum of the table is published, so it is checked by reading it.
    if fetch(site, TABLE, folder, None):
        try:
            read_table(folder / TABLE, COLUMNS)
        except NoSuchTable:
            (folder / TABLE).unlink()
            raise UserError(f"What {site} sent as {TABLE} is not IXI's table.") from None
    listing = folder / ".unpacked.json"
    sizes = read_json(listing) if listing.exists() else {}
    if not sizes or any(_size(folder / name) != size for name, size in sizes.items()):
        fetch(site, ARCHIVE, folder, checksum)
        sizes = _unpack(folder / ARCHIVE)
        write_json(listing, sizes)
        (folder / ARCHIVE).unlink()
    say(f"{len(sizes)} scans of the IXI project (CC BY-SA 3.0) are in {folder}")


def _size(file: Path) -> int | None:
    return file.stat().st_size if file.exists() else None


def _unpack(archive: Path) -> dict[str, int]:
    sizes = {}
    with tarfile.open(archive) as members:
        for member in members:
            name = PurePosixPath(member.name).name
            if (
                member.isfile()
                and FILE_NAME.fullmatch(name)
                and (content := members.extractfile(member))
            ):
                with atomic(archive.with_name(name)) as partial, partial.open("wb") as file:
                    shutil.copyfileobj(content, file)
                sizes[name] = member.size
    return sizes
