"""A row of a result."""

from collections.abc import Iterable, Sequence
from typing import Any


class Row(tuple[Any, ...]):
    """A tuple whose values have names. One made of names alone makes rows when it is called."""

    __fields__: Sequence[str] | None = None

    def __new__(cls, *values: Any, **named: Any) -> "Row":
        if values and named:
            raise ValueError("a Row takes values with names or without, but not both")
        return make_row(list(named), named.values()) if named else super().__new__(cls, values)

    def asDict(self, recursive: bool = False) -> dict[str, Any]:
        if self.__fields__ is None:
            raise TypeError("the values of this Row have no names")
        return dict(zip(self.__fields__, map(_plain, self) if recursive else self, strict=True))

    def __call__(self, *values: Any) -> "Row":
        if len(values) != len(self):
            raise ValueError(f"there are {len(self)} names, and {len(values)} values")
        return make_row(list(self), values)

    def __contains__(self, item: object) -> bool:
        return item in (self.__fields__ or tuple(self))

    def __getitem__(self, item: Any) -> Any:
        if not isinstance(item, str):
            return super().__getitem__(item)
        if not self.__fields__ or item not in self.__fields__:
            raise KeyError(item)
        return super().__getitem__(self.__fields__.index(item))

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return make_row, (self.__fields__, tuple(self))

    def __repr__(self) -> str:
        if self.__fields__ is None:
            return f"<Row({', '.join(map(repr, self))})>"
        pairs = zip(self.__fields__, self, strict=True)
        return f"Row({', '.join(f'{name}={value!r}' for name, value in pairs)})"


def make_row(names: Sequence[str] | None, values: Iterable[Any]) -> Row:
    row = tuple.__new__(Row, values)
    row.__fields__ = names
    return row


def _plain(value: Any) -> Any:
    match value:
        case Row():
            return value.asDict(recursive=True)
        case list():
            return [_plain(item) for item in value]
        case dict():
            return {key: _plain(item) for key, item in value.items()}
    return value
