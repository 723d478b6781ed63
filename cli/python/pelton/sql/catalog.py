"""What a session knows of tables and databases."""

from typing import TYPE_CHECKING

from pelton.sql._text import dotted
from pelton.sql.row import Row

if TYPE_CHECKING:
    from pelton.sql.session import Session


class Catalog:
    def __init__(self, session: "Session") -> None:
        self._session = session

    def currentDatabase(self) -> str:
        return str(self._session.sql("SELECT current_database()").collect()[0][0])

    def setCurrentDatabase(self, dbName: str) -> None:
        self._session.sql(f"USE {dotted(dbName.lower())}")

    def listDatabases(self) -> list[Row]:
        return [Row(name=row[0]) for row in self._session.sql("SHOW DATABASES").collect()]

    def databaseExists(self, dbName: str) -> bool:
        return Row(name=dbName.lower()) in self.listDatabases()

    def listTables(self, dbName: str | None = None) -> list[Row]:
        """The tables and views of a database, and those of the session."""
        databases = {(dbName or self.currentDatabase()).lower(), "public"}
        databases |= {"default"} if databases == {"public"} else set()
        shown = (self._session.sql(f"SHOW TABLES IN {dotted(own)}") for own in sorted(databases))
        return [
            Row(name=name, database=database, tableType=kind, isTemporary=database == "public")
            for rows in shown
            for _, database, name, kind in rows.collect()
        ]

    def tableExists(self, tableName: str, dbName: str | None = None) -> bool:
        database, _, name = tableName.lower().rpartition(".")
        database = (dbName or database).lower()
        if database and not self.databaseExists(database):
            return False
        tables = self.listTables(database)
        return any(own.name == name and database in ("", own.database) for own in tables)

    def dropTempView(self, viewName: str) -> bool:
        """Whether there was one."""
        if not any(row.name == viewName.lower() and row.isTemporary for row in self.listTables()):
            return False
        self._session.sql(f"DROP VIEW {dotted(viewName.lower())}")
        return True

    def cacheTable(self, tableName: str) -> None:
        self._session.sql(f"CACHE LAZY TABLE {dotted(tableName.lower())}")

    def uncacheTable(self, tableName: str) -> None:
        self._session.sql(f"UNCACHE TABLE {dotted(tableName.lower())}")

    def refreshTable(self, tableName: str) -> None:
        self._session.sql(f"REFRESH TABLE {dotted(tableName.lower())}")
