"""Against a server on the loopback interface that is laid out as PhysioNet is. Its files are synthetic."""

import gzip
import hashlib
import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from coverwatch.cli.fetch import fetch
from coverwatch.datasets import download
from coverwatch.datasets.read import read_cohort
from coverwatch.errors import CoverwatchError

STAY = b"HR|ICULOS|SepsisLabel\n80|1|0\n"
STAYS = ["training/training_setA/p1.psv", "training/training_setB/p2.psv"]


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    root = tmp_path / "mirror/challenge-2019/1.0.0"
    for name in STAYS:
        (root / name).parent.mkdir(parents=True)
        (root / name).write_bytes(STAY)
    (root / "SHA256SUMS.txt").write_text(f"{hashlib.sha256(STAY).hexdigest()} {STAYS[1]}\n")
    asked, cut_off = [], []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def copyfile(self, source, out):
            asked.append(name := self.path.rpartition("/")[2])
            out.write(source.read(cut_off.pop() if name == "p2.psv" and cut_off else -1))

    def run(name="physionet2019"):
        options = ["--out", str(tmp_path / "data"), "--server", f"http://127.0.0.1:{server.server_port}"]
        return CliRunner().invoke(fetch, [name, *options], catch_exceptions=False).stdout

    monkeypatch.setattr(download, "WAITS", (0,))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "mirror")) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield SimpleNamespace(
            root=root, run=run, asked=asked, cut_off=cut_off, out=tmp_path / "data/physionet2019"
        )
        server.shutdown()


def test_what_is_fetched_can_be_read_and_is_not_fetched_twice(mirror):
    mirror.cut_off.append(5)
    assert "Wrote 2 files" in (output := mirror.run())
    assert "1 had a published checksum" in output
    assert read_cohort(mirror.out).stays["stay_id"].to_list() == ["p1", "p2"]
    mirror.asked.clear()
    assert "already there" in mirror.run()
    assert mirror.asked == []


def test_half_a_download_is_never_taken_for_the_data_and_is_resumed(mirror):
    mirror.cut_off += [5, 5]
    with pytest.raises(CoverwatchError, match=r"p2\.psv.*run the command again"):
        mirror.run()
    assert not mirror.out.exists()
    mirror.run()
    assert mirror.asked.count("p1.psv") == 1
    assert (mirror.out / STAYS[1]).read_bytes() == STAY


def test_a_wrong_checksum_a_missing_set_and_an_oversized_file(mirror, monkeypatch):
    (mirror.root / STAYS[1]).write_bytes(STAY.replace(b"80", b"81"))
    with pytest.raises(CoverwatchError, match="does not match its published checksum"):
        mirror.run()
    with pytest.raises(CoverwatchError, match="answered 404"):
        mirror.run("physionet2012")
    monkeypatch.setattr(download, "MAX_FILE_BYTES", 10)
    with pytest.raises(CoverwatchError, match="larger than"):
        mirror.run()
    assert not mirror.out.exists()


def test_only_the_folders_own_files_are_fetched_and_as_they_are(mirror):
    (root := mirror.root.parent.parent / "eicu-crd-demo/2.0.1").mkdir(parents=True)
    (root / "lab.csv.gz").write_bytes(content := gzip.compress(b"labid\n"))
    (root / "index.html").write_text(
        '<a href="../x.csv.gz"><a href="/y.csv.gz"><a href="lab.csv.gz"><a href="a.sh">'
    )
    mirror.run("eicu-demo")
    assert [(file.name, file.read_bytes()) for file in mirror.out.with_name("eicu-demo").iterdir()] == [
        ("lab.csv.gz", content)
    ]
