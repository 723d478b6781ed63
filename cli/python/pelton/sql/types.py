"""The types of columns, under Spark's names."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pelton.sql.row import Row as Row


class DataType:
    _sql: str

    @classmethod
    def typeName(cls) -> str:
        name = cls.__name__.removesuffix("Type").lower()
        return {"null": "void", "timestampntz": "timestamp_ntz"}.get(name, name)

    @staticmethod
    def fromDDL(ddl: str) -> "DataType":
        """Reads a type such as `array<int>`, or columns such as `id int, name string`."""
        from pelton.sql.session import Session

        return Session.builder.getOrCreate()._type(ddl)

    def simpleString(self) -> str:
        return self._sql

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other)

    def __hash__(self) -> int:
        return hash(self.simpleString())

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class NumericType(DataType):
    pass


class IntegralType(NumericType):
    pass


class FractionalType(NumericType):
    pass


class NullType(DataType):
    """The type of a bare null."""

    _sql = "void"


class BooleanType(DataType):
    _sql = "boolean"


class ByteType(IntegralType):
    _sql = "tinyint"


class ShortType(IntegralType):
    _sql = "smallint"


class IntegerType(IntegralType):
    _sql = "int"


class LongType(IntegralType):
    _sql = "bigint"


class FloatType(FractionalType):
    _sql = "float"


class DoubleType(FractionalType):
    _sql = "double"


class StringType(DataType):
    _sql = "string"


class BinaryType(DataType):
    _sql = "binary"


class DateType(DataType):
    _sql = "date"


class TimeType(DataType):
    _sql = "time(6)"


class TimestampType(DataType):
    """An instant."""

    _sql = "timestamp"


class TimestampNTZType(DataType):
    """A time on a clock, in no zone."""

    _sql = "timestamp_ntz"


class DayTimeIntervalType(DataType):
    _sql = "interval day to second"


class CalendarIntervalType(DataType):
    _sql = "interval"


@dataclass(repr=False, unsafe_hash=True)
class DecimalType(FractionalType):
    precision: int = 10
    scale: int = 0

    def simpleString(self) -> str:
        return f"decimal({self.precision},{self.scale})"

    def __repr__(self) -> str:
        return f"DecimalType({self.precision},{self.scale})"


@dataclass(repr=False, unsafe_hash=True)
class ArrayType(DataType):
    elementType: DataType
    containsNull: bool = True

    def simpleString(self) -> str:
        return f"array<{self.elementType.simpleString()}>"

    def __repr__(self) -> str:
        return f"ArrayType({self.elementType}, {self.containsNull})"


@dataclass(repr=False, unsafe_hash=True)
class MapType(DataType):
    keyType: DataType
    valueType: DataType
    valueContainsNull: bool = True

    def simpleString(self) -> str:
        return f"map<{self.keyType.simpleString()},{self.valueType.simpleString()}>"

    def __repr__(self) -> str:
        return f"MapType({self.keyType}, {self.valueType}, {self.valueContainsNull})"


@dataclass(repr=False, unsafe_hash=True)
class StructField:
    name: str
    dataType: DataType
    nullable: bool = True
    metadata: dict[str, Any] | None = field(default=None, compare=False)

    def simpleString(self) -> str:
        return f"{self.name}:{self.dataType.simpleString()}"

    def __repr__(self) -> str:
        return f"StructField({self.name!r}, {self.dataType}, {self.nullable})"


@dataclass(repr=False)
class StructType(DataType):
    fields: list[StructField] = field(default_factory=list)

    __hash__ = DataType.__hash__

    def add(
        self, field: str | StructField, data_type: DataType | str = "", nullable: bool = True
    ) -> "StructType":
        if isinstance(field, str):
            own = DataType.fromDDL(data_type) if isinstance(data_type, str) else data_type
            field = StructField(field, own, nullable)
        self.fields.append(field)
        return self

    @property
    def names(self) -> list[str]:
        return [own.name for own in self.fields]

    def fieldNames(self) -> list[str]:
        return self.names

    def simpleString(self) -> str:
        return f"struct<{','.join(own.simpleString() for own in self.fields)}>"

    def __iter__(self) -> Iterator[StructField]:
        return iter(self.fields)

    def __len__(self) -> int:
        return len(self.fields)

    def __getitem__(self, key: str | int) -> StructField:
        if isinstance(key, str) and key not in self.names:
            raise KeyError(key)
        return self.fields[self.names.index(key) if isinstance(key, str) else key]

    def __repr__(self) -> str:
        return f"StructType({self.fields})"
