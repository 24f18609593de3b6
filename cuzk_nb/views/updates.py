"""A growing frame as a numbered series of changes, so that a page is sent only what is new."""

from collections import deque
from typing import Any, NamedTuple

from cuzk_nb.views.figures import packed

_UPDATES_KEPT = 32


class Update(NamedTuple):
    number: int
    is_whole: bool
    """Whether it holds the whole frame, and not the change from the update before it."""
    data: bytes


class Updates:
    def __init__(self) -> None:
        self._count = 0
        self._frame: Any = None
        self._recent: deque[Update] = deque(maxlen=_UPDATES_KEPT)

    @property
    def newest(self) -> int | None:
        """The number of the newest update, or None while no frame is growing."""
        return None if self._frame is None else self._count

    def add(self, frame: Any) -> Update:
        before, self._frame = self._frame, frame
        self._count += 1
        if before is None:
            return self.whole()
        self._recent.append(Update(self._count, False, packed(change(before, frame))))
        return self._recent[-1]

    def whole(self) -> Update:
        return Update(self._count, True, packed(self._frame))

    def since(self, number: int | None) -> list[Update]:
        """What brings a page up to date whose last update had this number, or that has had none."""
        if self.newest in (None, number):
            return []
        if number is not None and self._recent and self._recent[0].number <= number + 1:
            return [update for update in self._recent if update.number > number]
        return [self.whole()]

    def end(self) -> None:
        self._frame = None
        self._recent.clear()


def change(old: Any, new: Any) -> dict[str, Any]:
    """Describes how one JSON value becomes another, for `changed` in `js/updates.js`.

    `members` has a change for some members of an object or a list. A list that grows or rolls on
    loses its first `drop` items, keeps the next `keep`, and gains `add`. Anything else is `set`.
    """
    if isinstance(old, dict) and isinstance(new, dict) and list(old) == list(new):
        return {"members": {key: change(old[key], new[key]) for key in new if old[key] != new[key]}}
    if not (isinstance(old, list) and isinstance(new, list) and new):
        return {"set": new}
    if len(old) == len(new) and isinstance(new[0], dict):
        return change(dict(enumerate(old)), dict(enumerate(new)))
    drop = old.index(new[0]) if new[0] in old else 0
    pairs = enumerate(zip(old[drop:], new, strict=False))
    keep = next((i for i, (a, b) in pairs if a != b), min(len(old) - drop, len(new)))
    return {"drop": drop, "keep": keep, "add": new[keep:]}
