"""Finding things by their keys, without a look at all the others."""

from collections.abc import Hashable, Iterable, Set
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item", bound=Hashable)


class Index(Generic[Key, Item]):
    """An item has any number of keys, and a key any number of items."""

    def __init__(self) -> None:
        self._items: dict[Key, set[Item]] = {}
        self._keys: dict[Item, tuple[Key, ...]] = {}

    @property
    def items(self) -> Set[Item]:
        return self._keys.keys()

    def file(self, item: Item, keys: Iterable[Key]) -> None:
        """Under these keys alone from now on. With none, it is forgotten."""
        for key in self._keys.pop(item, ()):
            self._items[key].remove(item)
            if not self._items[key]:
                del self._items[key]
        if distinct := tuple(set(keys)):
            self._keys[item] = distinct
            for key in distinct:
                self._items.setdefault(key, set()).add(item)

    def under(self, *keys: Key) -> Set[Item]:
        """The items that have any of them."""
        return {item for key in keys for item in self._items.get(key, ())}

    def keys_of(self, item: Item) -> tuple[Key, ...]:
        return self._keys.get(item, ())
