"""One party's checkpoints: a folder of share files for each step, and a list that completes it."""

import shutil
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from pathlib import Path
from urllib.parse import quote

from interpkit._files import atomic_write
from interpkit.secure import container
from interpkit.secure.errors import FormatError
from interpkit.secure.graph.node import Place
from interpkit.secure.graph.tracing import Inputs, leaves, nested
from interpkit.secure.shares import Share
from interpkit.secure.training.batches import origin_of

_VERSION = 1
_LIST = "checkpoint"


def number_of(*facts: object) -> int:
    """A digest that fits in a job."""
    return int.from_bytes(origin_of(*facts)[:7], "little")


@dataclass(frozen=True, order=True)
class Mark:
    """What both parties know of a checkpoint."""

    step: int
    plan: int  # a digest of the graph and the order of examples
    shares: int  # a digest of the Shares' origins


def _mark(step: int, plan: int, shares: Mapping[Place, Share]) -> Mark:
    return Mark(step, plan, number_of(sorted((place, s.origin) for place, s in shares.items())))


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def _at(self, step: int) -> Path:
        return self.folder / f"step-{step:08}"

    def _file(self, step: int, place: Place) -> Path:
        return self._at(step) / f"{place[0]}.{quote(str(place[1]), safe='')}.share"

    def marks(self) -> list[Mark]:
        """Those that were saved whole, latest first."""
        found = []
        for path in self.folder.glob(f"step-*/{_LIST}"):
            data = path.read_bytes()
            with container.unpack("steps", _VERSION, data, repr(str(path))) as (header, _):
                found.append(Mark(*(container.count_of(n, 0, 1 << 56) for n in header)))
        return sorted(found, reverse=True)

    def save(self, step: int, plan: int, state: Inputs, previous: int) -> Mark:
        """Keep `previous` too, since the other party may die before it has saved this step."""
        shares = dict(leaves(state))
        self._remove(self._at(step))
        self._at(step).mkdir()
        for place, share in shares.items():
            share.save(self._file(step, place))
        mark = _mark(step, plan, shares)
        with atomic_write(self._at(step) / _LIST) as file:
            file.write(container.pack("steps", _VERSION, astuple(mark), []))
        for old in set(self.folder.glob("step-" + "[0-9]" * 8)) - {
            self._at(step),
            self._at(previous),
        }:
            self._remove(old)
        return mark

    def _remove(self, folder: Path) -> None:
        if folder.exists():
            (folder / _LIST).unlink(missing_ok=True)  # first, so that a part never passes as whole
            shutil.rmtree(folder)

    def load(self, mark: Mark, places: list[Place]) -> Inputs:
        shares = {place: Share.load(self._file(mark.step, place)) for place in places}
        if _mark(mark.step, mark.plan, shares) != mark:
            raise FormatError(f"{self._at(mark.step)} holds shares of different steps or runs")
        return nested(shares)
