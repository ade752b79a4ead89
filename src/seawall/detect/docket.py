"""One family's open cases: which claims belong together, and when a case is over."""

from collections.abc import Iterator, Mapping

import polars as pl

from seawall.detect.cases import Case
from seawall.detect.memory import Memory
from seawall.detect.rules import MINUTE_OF_WINDOW, Family, in_lanes
from seawall.detect.watch import Watch
from seawall.records import MINUTE


class Docket:
    def __init__(self, family: Family) -> None:
        self.family = family
        self._watch = Watch(family.rules, family.horizon)
        self._open: dict[tuple[int, str | None], Case] = {}
        self._over: list[Case] = []
        self._leftovers: Case | None = None

    def hear(self, rows: pl.DataFrame, memory: Memory, latest_records: Mapping[int, int]) -> pl.DataFrame:
        """File what the rules claim in these windows. Returns the rows that are left for later families."""
        family = self.family
        mine = in_lanes(rows, family.lanes)
        claimed = self._watch.claim(family.select(mine, memory) if len(mine) else mine)
        self._leave_over(self._watch.dropped)
        if len(claimed):
            self._file(claimed, latest_records)
            # A row claimed in a later minute than its own must not change how its minute was judged.
            timely = claimed.filter((pl.col("claimed_at") - 1) // MINUTE == MINUTE_OF_WINDOW)
            rows = family.explains(timely, rows)
        return rows

    def close(self, now: int) -> list[Case]:
        """The cases that are over by now, each given once."""
        for key, case in list(self._open.items()):
            if now - case.last_claim > case.patience:
                self._over.append(self._open.pop(key))
        over, self._over = self._over, []
        return over

    def finish(self) -> Iterator[Case]:
        """The cases still open at the end of the records."""
        self._leave_over(self._watch.unclaimed)
        yield from self._open.values()
        if self._leftovers:
            yield self._leftovers

    def _leave_over(self, rows: pl.DataFrame) -> None:
        if (
            (family := self.family.leftovers)
            and len(rows)
            and len(rows := rows.filter(family.rules[0].where))
        ):
            self._leftovers = self._leftovers or Case(family, 0, 0)
            self._leftovers.absorb(rows.with_columns(rule=0, claimed_at="window"), {})

    def _file(self, claimed: pl.DataFrame, latest_records: Mapping[int, int]) -> None:
        family, rule, time = self.family, pl.col("rule"), pl.col("claimed_at")
        who = (family.subject, "expected")
        quiets = {at: it.quiet or family.quiet for at, it in enumerate(family.rules)}
        openers = [at for at, it in enumerate(family.rules) if it.opens]
        ticks = claimed.group_by(*who, time).agg(
            patience=rule.replace_strict(quiets).max(), opens=rule.is_in(openers).any()
        )
        episodes: dict[Case, list[int]] = {}
        ticks = ticks.sort(time, *who).with_row_index("tick")
        for tick, subject, expected, now, patience, opens in ticks.iter_rows():
            case = self._open.get((subject, expected))
            if case and now - case.last_claim > min(case.patience, patience):
                if not opens:
                    continue
                self._over.append(self._open.pop((subject, expected)))
                case = None
            if not case and opens:
                case = self._open[subject, expected] = Case(family, subject, now, expected)
            if case:
                case.last_claim, case.patience = now, patience
                episodes.setdefault(case, []).append(tick)
        cases = list(episodes)
        numbers = pl.DataFrame(
            [(tick, at) for at, case in enumerate(cases) for tick in episodes[case]],
            {"tick": pl.UInt32, "case": pl.Int64},
            orient="row",
        )
        filed = claimed.join(
            ticks.join(numbers, on="tick").select(*who, time, "case"),
            on=[*who, "claimed_at"],
            nulls_equal=True,
        )
        for (at,), rows in filed.partition_by("case", as_dict=True, include_key=False).items():
            cases[at].absorb(rows, latest_records)
