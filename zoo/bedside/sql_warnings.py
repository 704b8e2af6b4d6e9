"""The warnings of datasets/doubts.py, in SQL."""

from collections.abc import Mapping

from clinzoo.bedside import sql_text as sql
from clinzoo.bedside.sql_binning import Columns
from clinzoo.bedside.sql_text import flag, literal, literals, table, when
from clinzoo.datasets import doubt_words as words
from clinzoo.datasets.doubt_limits import FarLimits
from clinzoo.runs.intake import LARGEST, Intake


class Warnings:
    """Makes the table `doubts`, which has each stay's `warning`.

    Attributes:
        tables: The entries of the WITH clause, of which that is the last.
    """

    def __init__(self, intake: Intake, columns: Columns) -> None:
        self.intake, self.columns = intake, columns
        self.tables: list[str] = []
        self._joins: list[str] = []
        reasons = [*self._of_window(), *self._of_values(), *self._of_implausible()]
        reasons += [*self._of_names(), *self._of_levels()]
        # SQL Server's CONCAT_WS needs at least two.
        reasons += [sql.text("NULL")] * (2 - len(reasons))
        select = f"""SELECT DISTINCT c.stay_id, CONCAT_WS('; ', {", ".join(reasons)}) AS warning
            FROM cases AS c {" ".join(self._joins)}"""
        self.tables.append(table("doubts", "Why an answer is doubtful, or empty text.", select))

    def _join(self, name: str, about: str, select: str) -> None:
        """Adds a table that has at most one row a stay."""
        self.tables.append(table(name, about, select))
        self._joins.append(f"LEFT JOIN {name} ON {name}.stay_id = c.stay_id")

    def _of_window(self) -> list[str]:
        intake = self.intake
        if not intake.schema.variables:
            is_empty = " AND ".join(f"c.{name} IS NULL" for name in self.columns.statics.values())
            return [when(is_empty, literal(words.NO_VALUE))]
        if not intake.reads_series:
            return []
        spans = """SELECT stay_id, MIN(step) AS first_step, MAX(step) AS last_step,
            MAX(is_read) AS has_read FROM cells GROUP BY stay_id"""
        self._join("spans", "The steps in which the data begin and end.", spans)
        if intake.is_rolling:
            return [when("COALESCE(has_read, 0) = 0", literal(words.NO_DATA_READ))]
        lasts = f"""SELECT stay_id, MAX(hours) AS last_hour FROM measured
            WHERE ABS(amount) <= {literal(LARGEST)} GROUP BY stay_id"""
        self._join("lasts", "The time of the last value, even if it is past the window.", lasts)
        reasons = [
            when("has_read IS NULL", literal(words.NO_DATA)),
            when("has_read = 0", literal(words.NO_DATA_READ)),
        ]
        window = intake.window_hours
        if ends := intake.early_ends:
            holds = f"last_step <= {max(ends)} AND last_hour < {literal(window)}"
            hours = self._hours("last_step", "last_step", ends)
            reasons.append(when(holds, _around(words.ends_early(window), hours)))
        if begins := intake.late_begins:
            hours = self._hours("first_step", "(first_step - 1)", begins)
            reasons.append(
                when(f"first_step >= {min(begins)}", _around(words.begins_late(window), hours))
            )
        lasting = _around(words.lasts_long(window), _whole("FLOOR(last_hour + 0.5)"))
        return [*reasons, when(f"last_hour > {literal(intake.lasts_past)}", lasting)]

    def _hours(self, step: str, steps_passed: str, by_step: Mapping[int, float]) -> str:
        """Returns hours as text. The databases spell fractions differently, so those are listed."""
        step_hours = self.intake.schema.step_hours
        if step_hours % 1 == 0:
            return _whole(f"{steps_passed} * {literal(step_hours)}".removesuffix(" * 1"))
        branches = (f"WHEN {at} THEN {literal(f'{hours:g}')}" for at, hours in by_step.items())
        return f"CASE {step} {' '.join(branches)} END"

    def _of_values(self) -> list[str]:
        checked = self.intake.checked
        if not checked:
            return []
        rows = [(at, own.name, own.is_static, *own.limits) for at, own in enumerate(checked, 1)]
        usual = sql.constants(["place", "name", "is_static", *FarLimits._fields], rows)
        values = [
            f"SELECT stay_id, {literal(name)} AS name, 1 AS is_static, "
            f"{self.columns.statics[name]} AS amount FROM cases"
            for name, is_static, _ in checked
            if is_static
        ]
        if self.intake.schema.variables:
            values.append("SELECT stay_id, name, 0 AS is_static, amount FROM cells")
        is_far = flag("amount < low OR amount > high OR (amount > 0 AND amount < too_small)")
        is_very_far = flag("amount < very_low OR amount > very_high")
        far = f"""SELECT a.stay_id, u.name, u.place FROM ({" UNION ALL ".join(values)}) AS a
            JOIN usual AS u ON u.name = a.name AND u.is_static = a.is_static
            WHERE amount IS NOT NULL GROUP BY a.stay_id, u.name, u.place
            HAVING 2 * SUM({is_far}) >= COUNT(*) OR MAX({is_very_far}) = 1"""
        self.tables.append(
            table("usual", "From where a value is far from the training data.", usual)
        )
        self.tables.append(table("far", "Half of the values are far, or one is very far.", far))
        names = [f"MAX({when('nth = 1', 'name')})"]
        for nth in range(2, words.FAR_NAMES + 1):
            names.append(f"COALESCE(', ' || MAX({when(f'nth = {nth}', 'name')}), '')")
        more = f"' and ' || {_whole(f'COUNT(*) - {words.FAR_NAMES}')} || ' more'"
        names.append(f"CASE WHEN COUNT(*) > {words.FAR_NAMES} THEN {more} ELSE '' END")
        listed = f"""SELECT stay_id, {" || ".join(names)} AS far_names FROM (
            SELECT stay_id, name,
            ROW_NUMBER() OVER (PARTITION BY stay_id ORDER BY MIN(place)) AS nth
            FROM far GROUP BY stay_id, name) AS f GROUP BY stay_id"""
        self._join("listed", "The first few of those names.", listed)
        return [when("far_names IS NOT NULL", f"{literal(words.FAR)} || far_names")]

    def _of_implausible(self) -> list[str]:
        """The warnings of the first variable, and of each static, that is all implausible."""
        intake, reasons = self.intake, []
        if intake.reads_series:
            dropped = f"""SELECT d.stay_id, v.name AS dropped_name FROM (
                SELECT stay_id, MIN(place) AS place FROM (
                    SELECT stay_id, place FROM measured WHERE is_read = 1
                    AND step BETWEEN 1 AND {intake.schema.steps}
                    AND ABS(amount) <= {literal(LARGEST)} GROUP BY stay_id, place
                    HAVING MAX({flag("amount BETWEEN low AND high")}) = 0
                ) AS p GROUP BY stay_id) AS d JOIN variables AS v ON v.place = d.place"""
            self._join("dropped", "A variable that may be in the wrong unit.", dropped)
            named = f"{literal(words.IMPLAUSIBLE)} || dropped_name"
            reasons.append(when("dropped_name IS NOT NULL", named))
        for name in intake.limited_statics:
            is_dropped = f"c.{self.columns.statics[name]}_dropped = 1"
            reasons.append(when(is_dropped, literal(words.IMPLAUSIBLE + name)))
        return reasons

    def _of_names(self) -> list[str]:
        """The warnings of a name, or of a text variable's level, that training did not have."""
        if not self.intake.schema.variables:
            return []
        stranger = when("v.observed IS NULL", "COALESCE(o.observed, '')")
        selected = ["o.stay_id", f"COUNT(DISTINCT {stranger}) AS unknown_names"]
        count = f"{literal(words.UNKNOWN_NAMES)} || {_whole('unknown_names')}"
        reasons = [when("unknown_names > 0", count)]
        for at, (name, levels) in enumerate(self.intake.levels_read.items(), 1):
            is_unknown = f"{sql.text('o.given')} NOT IN {literals([*levels, ''])}"
            column = sql.alias("unknown", at, name)
            selected.append(
                f"MAX({flag(f'o.observed = {literal(name)} AND {is_unknown}')}) AS {column}"
            )
            reasons.append(when(f"{column} = 1", literal(words.UNKNOWN_LEVEL + name)))
        strangers = f"""SELECT {", ".join(selected)} FROM observed AS o
            LEFT JOIN variables AS v ON v.observed = o.observed
            WHERE o.step BETWEEN 1 AND {self.intake.schema.steps} GROUP BY o.stay_id"""
        self._join("strangers", "What the training data lacked, which may be misspelt.", strangers)
        return reasons

    def _of_levels(self) -> list[str]:
        return [
            when(f"c.{column}_unknown = 1", literal(words.UNKNOWN_LEVEL + name))
            for name, column in self.columns.statics.items()
            if name in self.intake.schema.categories
        ]


def _whole(number: str) -> str:
    return sql.text(f"CAST({number} AS INTEGER)")


def _around(reason: words.Reason, hours: str) -> str:
    return f"{literal(reason.before)} || {hours} || {literal(reason.after)}"
