"""From a declaration's fields to checked records, with a reason for each row that is left out."""

import polars as pl

from seawall import addresses
from seawall.records import LATEST_TIME, SCTP, TCP, UDP, WHOLE_FLOW
from seawall.sources import times
from seawall.sources.declaration import SKIP, Declaration, skip_if
from seawall.sources.options import Options

# Far above any real record, and low enough that sums of records stay within 64 bits.
MAX_COUNT = 10**15
_LIMITS = {
    **dict.fromkeys(("packets", "bytes", "reply_packets", "reply_bytes"), MAX_COUNT),
    **dict.fromkeys(("src_port", "dst_port"), 65_535),
    "protocol": 255,
}


def conform(
    rows: pl.DataFrame, declaration: Declaration, date_order: str | None, options: Options
) -> pl.DataFrame:
    """A record for each row, and `skip`."""
    present = set(rows.columns)
    numbers, moments = declaration.number_fields, declaration.time_fields

    def typed(name: str) -> pl.Expr | pl.Series:
        if name in moments:
            values = (
                rows[name] if name in present else pl.repeat(None, len(rows), dtype=pl.Float64, eager=True)
            )
            return times.parse(values, options.timezone, date_order).alias(name)
        dtype = pl.Float64 if name in numbers else pl.String
        return pl.col(name).cast(dtype, strict=False) if name in present else pl.lit(None, dtype).alias(name)

    rows = rows.select(SKIP, *map(typed, declaration.spellings))
    gaps = [
        (pl.lit(rows[name].is_null()), f"unreadable {name}") for name in declaration.filled if name in present
    ]
    return checked_flows(declaration.convert(rows).with_columns(skip_if(*gaps)))


def checked_flows(flows: pl.DataFrame) -> pl.DataFrame:
    """Give loosely typed flows the schema's types. Columns that the source lacks stay absent."""
    flows = flows.with_columns(
        *(addresses.parse(flows[name]) for name in ("src", "dst") if flows[name].dtype == pl.String),
        start=pl.min_horizontal("start", "end"),
        end=pl.max_horizontal("start", "end"),
    )
    ported = pl.col("protocol").cast(pl.Int64, strict=False).is_in([TCP, UDP, SCTP]).fill_null(True)
    flows = flows.with_columns(
        pl.when(ported).then(name) for name in ("src_port", "dst_port") if name in flows
    )
    timely = pl.all_horizontal(pl.col("start", "end").cast(pl.Int64).is_between(0, LATEST_TIME)).fill_null(
        False
    )
    return flows.select(
        skip_if(
            (pl.col("src").is_null() | pl.col("dst").is_null(), "unreadable address"),
            (~timely, "unreadable time"),
            *(
                (~pl.col(name).is_between(0, top), f"impossible {name}")
                for name, top in _LIMITS.items()
                if name in flows
            ),
        ),
        *(pl.col(name).cast(dtype, strict=False) for name, dtype in WHOLE_FLOW.items() if name in flows),
    )
