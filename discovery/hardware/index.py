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
        self._own: set[Key] = set()  # The other keys' sets are shared with what it was copied from.

    def copy(self) -> "Index[Key, Item]":
        """The copy can be changed, and this one no more."""
        made: Index[Key, Item] = Index()
        made._items, made._keys = dict(self._items), dict(self._keys)
        return made

    @property
    def items(self) -> Set[Item]:
        return self._keys.keys()

    def file(self, item: Item, keys: Iterable[Key]) -> None:
        """Under these keys alone from now on. With none, it is forgotten."""
        for key in self._keys.pop(item, ()):
            self._to_change(key).remove(item)
            if not self._items[key]:
                del self._items[key]
                self._own.remove(key)
        if distinct := tuple(set(keys)):
            self._keys[item] = distinct
            for key in distinct:
                self._to_change(key).add(item)

    def under(self, *keys: Key) -> Set[Item]:
        """The items that have any of them."""
        return {item for key in keys for item in self._items.get(key, ())}

    def keys_of(self, item: Item) -> tuple[Key, ...]:
        return self._keys.get(item, ())

    def _to_change(self, key: Key) -> set[Item]:
        if key not in self._own:
            self._items[key] = set(self._items.get(key, ()))
            self._own.add(key)
        return self._items[key]
