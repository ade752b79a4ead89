"""What a label means: attack or not, and of which family."""

import re
from collections.abc import Sequence

import polars as pl

from seawall.learn.columns import several
from seawall.learn.datasets.benchmarks import Benchmark
from seawall.support.tables import as_text

NORMAL, ATTACK = "normal", "attack"
_NORMAL_WORDS = (NORMAL, "normal.", "benign", "0", "false")


def is_attack(labels: pl.Series) -> pl.Series:
    return ~as_text(labels).str.to_lowercase().is_in(_NORMAL_WORDS)


def is_attack_label(label: str) -> bool:
    return bool(is_attack(pl.Series([label])).item())


def tidy_labels(column: pl.Series, benchmark: Benchmark, normal: Sequence[str] = ()) -> pl.Series:
    """Labels as text, null where a row has none. Those listed in `normal` become "normal"."""
    labels = as_text(column).str.strip_chars().replace("", None)
    for pattern, replacement in benchmark.spellings.items():
        labels = labels.str.replace_all(pattern, replacement)
    labels = labels.str.normalize("NFKC")
    if benchmark.blank_is_normal and column.name.casefold() == benchmark.labels[0]:
        labels = labels.fill_null("Normal")
    listed = labels.str.to_lowercase().is_in(
        [word.lower() for word in as_text(pl.Series(several(normal), strict=False))]
    )
    return labels.set(listed.fill_null(False), NORMAL).alias("label")


def spell_alike(labels: pl.Series, known: Sequence[str] = ()) -> pl.Series:
    """One spelling, `known` or else the first, for labels that differ only in case or that are all normal."""
    names = pl.Series([*known, *labels.drop_nulls().unique(maintain_order=True)], dtype=pl.String)
    first: dict[str, str] = {}
    spelling = {
        name: first.setdefault(name.casefold() if attack else NORMAL, name)
        for name, attack in zip(names, is_attack(names), strict=True)
    }
    return labels.replace(spelling)


def families_of(labels: pl.Series, benchmark: Benchmark) -> pl.Series:
    """A label that belongs to no declared family is a family of its own."""

    def family(label: str) -> str:
        matches = (name for name, pattern in benchmark.families.items() if re.search(pattern, label.lower()))
        return next(matches, label)

    return labels.replace({label: family(label) for label in labels.drop_nulls().unique()}).alias("family")
