"""Fetching CHB-MIT from PhysioNet."""

import re

from kdbench.errors import UserError, unknown
from kdbench.runner.display import say
from kdbench.runner.downloads import Order, fetch

SITE = "https://physionet.org/files/chbmit/1.0.0"
CHECKSUMS = "SHA256SUMS.txt"
LINE = re.compile(r"^([0-9a-f]{64}) +((chb\d\d)/\w[\w+.-]*)$", re.MULTILINE)


def download_chbmit(order: Order) -> None:
    site, folder = order.mirror or SITE, order.folder
    fetch(site, CHECKSUMS, folder, None)
    listed = LINE.findall((folder / CHECKSUMS).read_text("latin1"))
    if not listed:
        (folder / CHECKSUMS).unlink()
        raise UserError(f"What {site} sent as {CHECKSUMS} lists no recordings.")
    cases = {case for _, _, case in listed}
    wanted = {f"chb{int(name):02}" if name.isdecimal() else name.lower() for name in order.cases}
    for name in sorted(wanted - cases):
        raise unknown("case", name, cases)
    files = sorted((name, checksum) for checksum, name, case in listed if case in (wanted or cases))
    for number, (name, checksum) in enumerate(files, start=1):
        if fetch(site, name, folder, f"sha256:{checksum}"):
            say(f"[{number}/{len(files)}] {name}")
    say(f"{len(files)} files of CHB-MIT (ODC-By 1.0) are in {folder}, and match their checksums.")
