"""Against a real server on loopback, which can drop a connection or send wrong bytes."""

import hashlib
import io
import tarfile
import threading

import pytest
from werkzeug import Request, Response
from werkzeug.serving import make_server

import kdbench
from kdbench.runner.downloads import Order
from kdbench_suites.brain_age.download import download_ixi

RECORDING = bytes(range(256)) * 1024
FILES = {
    "chb01/chb01_01.edf": RECORDING,
    "chb02/chb02_16+.edf": b"two",
    "chb02/chb02-summary.txt": b"summary",
}


class Site:
    def __init__(self):
        sums = "".join(f"{hashlib.sha256(own).hexdigest()} {name}\n" for name, own in FILES.items())
        self.files = FILES | {"SHA256SUMS.txt": f"{sums}{'0' * 64} chb01/../../out\n".encode()}
        self.asked, self.drops = [], 0

    def answer(self, request):
        name = request.path[1:]
        self.asked.append((name, request.headers.get("Range")))
        if name not in self.files:
            return Response(status=404)
        content = self.files[name]
        if self.drops and name.endswith(".edf"):
            self.drops -= 1
            return Response(
                iter([content[: len(content) // 2]]), headers={"Content-Length": len(content)}
            )
        return Response(content).make_conditional(request, True, len(content))


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    site = Site()
    server = make_server("127.0.0.1", 0, Request.application(site.answer))
    site.url = f"http://127.0.0.1:{server.port}"
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield site
    server.shutdown()


def contents(folder):
    return {f.relative_to(folder).as_posix(): f.read_bytes() for f in folder.glob("chb*/*")}


def test_chosen_cases_then_the_rest_and_then_only_what_is_damaged(site, tmp_path):
    folder = kdbench.download("chbmit", cases="2", mirror=site.url, workspace=tmp_path)
    assert sorted(contents(folder)) == ["chb02/chb02-summary.txt", "chb02/chb02_16+.edf"]
    (folder / "chb02/chb02_16+.edf").write_bytes(b"owt")
    site.asked.clear()
    kdbench.download("chbmit", mirror=site.url, workspace=tmp_path)
    assert [name for name, _ in site.asked] == ["chb01/chb01_01.edf", "chb02/chb02_16+.edf"]
    assert contents(folder) == FILES


def test_a_dropped_connection_continues(site, tmp_path):
    site.drops = 1
    kdbench.download("chbmit", cases="chb01", mirror=site.url, output=tmp_path)
    assert site.asked[-1] == ("chb01/chb01_01.edf", f"bytes={len(RECORDING) // 2}-")
    assert contents(tmp_path) == {"chb01/chb01_01.edf": RECORDING}


def test_wrong_bytes_and_wrong_names_leave_nothing(site, tmp_path):
    site.files["chb01/chb01_01.edf"] = b"other"
    for cases, cause in (("1", "its checksum is wrong"), ("chb3", "Unknown case 'chb3'")):
        with pytest.raises(kdbench.UserError, match=cause):
            kdbench.download("chbmit", cases=cases, mirror=site.url, output=tmp_path)
    assert not contents(tmp_path)


def test_ixi(site, real_data, tmp_path):
    archive, scan = io.BytesIO(), sorted((real_data / "ixi-hh").glob("*.nii.gz"))[0]
    with tarfile.open(fileobj=archive, mode="w") as members:
        members.add(scan.resolve(), f"../{scan.name}")
    table = (real_data / "ixi-hh/IXI.xls").read_bytes()
    site.files = {"IXI-T1.tar": archive.getvalue(), "IXI.xls": table}
    with pytest.raises(kdbench.UserError, match="checksum is wrong"):
        kdbench.download("ixi", mirror=site.url, output=tmp_path / "ixi")
    site.asked.clear()
    for _ in range(2):
        checksum = f"md5:{hashlib.md5(archive.getvalue()).hexdigest()}"
        download_ixi(Order(tmp_path / "ixi", mirror=site.url), checksum)
    assert site.asked == [("IXI-T1.tar", None)]
    assert [path.name for path in tmp_path.iterdir()] == ["ixi"]
    assert kdbench.inspect("brain-age", tmp_path / "ixi")["status"].tolist() == ["ok"]
