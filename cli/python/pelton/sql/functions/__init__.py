"""The functions of columns, under the names that `pyspark.sql.functions` has.

Each means what the function of its name means in Spark's SQL. `expr` and `call_function` reach
the rest.
"""

from pelton.sql.column import col as col
from pelton.sql.column import lit as lit
from pelton.sql.functions.aggregates import *  # noqa: F403
from pelton.sql.functions.general import *  # noqa: F403
from pelton.sql.functions.nested import *  # noqa: F403
from pelton.sql.functions.numbers import *  # noqa: F403
from pelton.sql.functions.text import *  # noqa: F403
from pelton.sql.functions.times import *  # noqa: F403
from pelton.sql.udf import PandasUDFType as PandasUDFType
from pelton.sql.udf import arrow_udf as arrow_udf
from pelton.sql.udf import pandas_udf as pandas_udf
from pelton.sql.udf import udf as udf
