"""The data sets that PhysioNet gives to anyone. The whole of eICU and of MIMIC-III need credentials."""

from __future__ import annotations

from typing import NamedTuple

PHYSIONET = "https://physionet.org/files"


class OpenSet(NamedTuple):
    path: str
    files: tuple[str, ...]
    """Names, or patterns for those that the folder's page lists."""
    credit: str

    @property
    def page(self) -> str:
        """With the licence and the citation."""
        return f"https://physionet.org/content/{self.path}/"


OPEN_SETS = {
    "physionet2019": OpenSet(
        "challenge-2019/1.0.0",
        ("training/training_setA/*.psv", "training/training_setB/*.psv"),
        "Reyna et al. 2020",
    ),
    "physionet2012": OpenSet(
        "challenge-2012/1.0.0",
        ("set-a.tar.gz", "set-b.tar.gz", "Outcomes-a.txt", "Outcomes-b.txt"),
        "Silva et al. 2012",
    ),
    "eicu-demo": OpenSet("eicu-crd-demo/2.0.1", ("*.csv.gz",), "Pollard et al. 2018"),
    "mimic-iii-demo": OpenSet("mimiciii-demo/1.4", ("*.csv",), "Johnson et al. 2016"),
}
