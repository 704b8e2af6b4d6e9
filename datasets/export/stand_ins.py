"""How DuckDB reads the plain cells, and leaves their meaning and all other cells to Python.

Each cell is split into a spelling and an amount. A plain cell's spelling is a stand-in that is
written like it: "37,25" becomes "1,00" and the amount 37.25. Millions of cells then have a few
spellings, and only those pass through the rules in `reading/`. Whether "1.000" is read as one or as
a thousand says what to multiply the amounts by. Any other cell is its own spelling.
"""

import pandas as pd

from clinzoo.datasets.reading.cells import GAPS

# "None" may be a level, as of an oxygen device.
NO_ENTRY = GAPS - {"none"}
NUMBERS = ("001", "1.00", "1,00", "1.000", "1,000")
# A timestamp's amount is its seconds after its spelling. These marks keep the spellings short.
_MOMENTS = {"\x01": "1970-01-01 00:00", "\x02": "1970-01-01 00:00Z"}
_MIDNIGHT = "\x03"

_GAPS = ", ".join(f"'{gap}'" for gap in sorted(NO_ENTRY))
# M is the decimal mark. In an unclear number, such as 1.250, it may be a thousands mark as well.
_UNCLEAR = "-?[1-9][0-9]{0,2}M[0-9]{3}"
_CLEAR = "-?(?:[0-9]+M(?:[1-9]|[0-9]{2}|[0-9]{4,})|[0-9]{3,}M0|(?:0|[0-9]{4,})M[0-9]{3})"
_CLOCK = r"(?:[01]?[0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:\.[0-9]+)?)?"
_ZONE = r"(?: ?(?:Z|UTC|[-+][0-9]{2}(?::?[0-9]{2})?))?"
_HALF_DAY = r"(?:0?[0-9]|1[0-2]):[0-5][0-9](?::[0-5][0-9])? ?[AaPp][Mm]"

# A cell is `text`, or else a `number` that its file stores as such. Small whole numbers keep their
# spelling, because they may be the levels of a text variable.
MACROS = f"""
CREATE MACRO unless_gap(text) AS
    CASE WHEN text IS NOT NULL AND lower(trim(text)) NOT IN ({_GAPS}) THEN text END;

CREATE MACRO number_spelling(text, number) AS CASE
    WHEN number IS NOT NULL THEN
        if(number BETWEEN 0 AND 99 AND number = floor(number), number::INT::VARCHAR, '001')
    WHEN text IS NULL THEN ''
    WHEN strlen(text) <= 2 THEN text
    WHEN regexp_full_match(text, '{_CLEAR.replace("M", "[.]")}') THEN '1.00'
    WHEN regexp_full_match(text, '-?[0-9]+') THEN '001'
    WHEN regexp_full_match(text, '{_CLEAR.replace("M", ",")}') THEN '1,00'
    WHEN regexp_full_match(text, '{_UNCLEAR.replace("M", "[.]")}') THEN '1.000'
    WHEN regexp_full_match(text, '{_UNCLEAR.replace("M", ",")}') THEN '1,000'
    ELSE text END;

CREATE MACRO number_amount(text, number) AS coalesce(number, if(contains(text, ','),
    TRY_CAST(replace(text, ',', '.') AS DOUBLE), TRY_CAST(text AS DOUBLE)));

CREATE MACRO iso_seconds(text) AS CASE
    WHEN if(strlen(text) = 19, text LIKE '____-__-_____:__:__', text LIKE '____-__-_____:__')
    THEN epoch_us(TRY_CAST(text AS TIMESTAMP)) / 1e6 END;

CREATE MACRO final_clock_length(text) AS
    CASE WHEN text[-6] = ' ' AND text[-3] = ':' THEN 5
        WHEN text[-9] = ' ' AND text[-6] = ':' AND text[-3] = ':' THEN 8 END;

CREATE MACRO clock_seconds(text, length) AS CASE
    WHEN length IS NOT NULL THEN epoch(TRY_CAST(right(text, length) AS TIME))
    WHEN regexp_full_match(text, '[^:]+[ T]{_CLOCK}{_ZONE}')
    THEN epoch(regexp_extract(text, '{_CLOCK}')::TIME)
    WHEN regexp_full_match(text, '[^:]+ {_HALF_DAY}')
    THEN epoch(regexp_extract(text, '{_CLOCK}')::TIME) % 43200 END;
"""


def split_times(rows: str, kind: str, date_format: str | None, may_count: bool) -> str:
    """Returns the query `rows` with `time_spelling` and `time_amount`.

    Args:
        rows: A query with `time_text` and `time_number`. A timestamp's number is its seconds.
        kind: "timestamp" or "zoned" if the file stores the times as such.
        date_format: The pattern of strptime that the user gave.
        may_count: Whether a large number may be a moment, such as a spreadsheet's serial day.
    """
    if kind in ("timestamp", "zoned"):
        spelling = f"if(time_number IS NULL, '', chr({1 if kind == 'timestamp' else 2}))"
        return f"SELECT *, {spelling} AS time_spelling, time_number AS time_amount FROM ({rows})"
    iso, clock = "iso_seconds(time_text)", "clock_seconds(time_text, length)"
    if date_format:
        iso = "NULL::DOUBLE"
        if not date_format.endswith((" %H:%M", " %H:%M:%S")):
            clock = "NULL::DOUBLE"
    is_large = "abs(number_amount(time_text, time_number)) >= 20000" if may_count else "false"
    return f"""
        WITH with_iso AS (SELECT *, {iso} AS iso FROM ({rows})),
        with_length AS (
            SELECT *, if(iso IS NULL, final_clock_length(time_text), NULL) AS length FROM with_iso),
        with_clock AS (SELECT *, if(iso IS NULL, {clock}, NULL) AS clock FROM with_length),
        spelled AS (
            SELECT *, CASE
                WHEN iso IS NOT NULL THEN chr(1)
                WHEN clock IS NOT NULL AND length > 0 THEN left(time_text, -length) || chr(3)
                WHEN clock IS NOT NULL THEN regexp_replace(time_text, '{_CLOCK}', chr(3))
                WHEN {is_large} THEN coalesce(time_text, time_number::VARCHAR)
                ELSE number_spelling(time_text, time_number) END AS time_spelling
            FROM with_clock)
        SELECT *, coalesce(iso, clock,
            if(time_spelling IN {NUMBERS}, number_amount(time_text, time_number), 0)) AS time_amount
        FROM spelled"""


def time_cells(spellings: "pd.Series[str]", date_format: str | None) -> "pd.Series[str]":
    """Returns the cells that the spellings of `split_times` stand for."""
    midnight = "00:00:00" if date_format and date_format.endswith("%S") else "00:00"
    return spellings.replace(_MOMENTS).str.replace(_MIDNIGHT, midnight)
