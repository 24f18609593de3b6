"""What the engine's threads wait on. Closing one wakes every waiter."""

import heapq
import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from cuzk_nb.kernels.library import Stopped

T = TypeVar("T")


class Feed(Generic[T]):
    """The items of a run. Unless they are all given at once, more may come until `end`."""

    def __init__(
        self, items: Iterable[T] | None = None, on_done: Callable[[T], None] = lambda _: None
    ) -> None:
        self.waiting, self.has_ended = deque(items or ()), items is not None
        self.given, self.finished = len(self.waiting), 0
        self._on_done = on_done
        self._changed = threading.Condition()

    def put(self, item: T) -> None:
        with self._changed:
            self.waiting.append(item)
            self.given += 1
            self._changed.notify_all()

    def has_more(self) -> bool:
        """Waits until that is known."""
        with self._changed:
            self._changed.wait_for(lambda: self.waiting or self.has_ended)
            return bool(self.waiting)

    def take(self) -> T | None:
        """None if another thread was quicker."""
        with self._changed:
            return self.waiting.popleft() if self.waiting else None

    def done(self, item: T) -> None:
        with self._changed:
            self.finished += 1
        self._on_done(item)

    def end(self) -> None:
        with self._changed:
            self.has_ended = True
            self._changed.notify_all()


class ReadyQueue(Generic[T]):
    """At most `depth` items, lowest rank first. Of the producers it holds back, too, the lowest
    rank goes first."""

    def __init__(self, depth: int, producers: int) -> None:
        self._depth, self._producers = depth, producers
        self._items: list[tuple[Any, T]] = []
        self._held_back: list[Any] = []
        self._closed = False
        self._changed = threading.Condition()

    def put(self, rank: Any, item: T, entering: Callable[[bool], None]) -> None:
        """`entering` is called as the item goes in, with whether it had to wait."""

        def has_room() -> bool:
            return len(self._items) < self._depth and self._held_back[0] == rank

        with self._changed:
            heapq.heappush(self._held_back, rank)
            waited = not has_room()
            self._changed.wait_for(lambda: self._closed or has_room())
            if self._closed:
                raise Stopped
            heapq.heappop(self._held_back)
            entering(waited)
            heapq.heappush(self._items, (rank, item))
            self._changed.notify_all()

    def get(self, leaving: Callable[[T], None]) -> T | None:
        """None once there will be no more. `leaving` is called before there is room again."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._items or not self._producers)
            if self._closed or not self._items:
                return None
            _, item = heapq.heappop(self._items)
            leaving(item)
            self._changed.notify_all()
            return item

    def producer_done(self) -> None:
        with self._changed:
            self._producers -= 1
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._items.clear()
            self._changed.notify_all()


class Pool(Generic[T]):
    """Things of which there are only so many. The one given back last is taken first."""

    def __init__(self, items: Iterable[T]) -> None:
        self._free = list(items)[::-1]
        self._size = len(self._free)
        self._closed = False
        self._changed = threading.Condition()

    @property
    def in_use(self) -> int:
        return self._size - len(self._free)

    def take(self) -> tuple[T, bool]:
        """One of them, and whether that meant waiting."""
        with self._changed:
            waited = not self._free
            self._changed.wait_for(lambda: self._closed or self._free)
            if self._closed:
                raise Stopped
            return self._free.pop(), waited

    def give(self, item: T) -> None:
        with self._changed:
            if not self._closed:
                self._free.append(item)
                self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._free.clear()
            self._changed.notify_all()
