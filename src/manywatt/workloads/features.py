"""The names of a workload's features.

The published 31 are those of Lu, Zhang, Jin, Sachdeva and Tan, "Learning Based Spatial Power
Characterization and Full-Chip Power Estimation for Commercial TPUs", doi:10.1145/3566097.3568347.
"""

import re
from collections.abc import Iterable

import polars as pl

FeatureValue = float | str | None
"""One feature of one workload. None means that it is not known."""

PUBLISHED_OPERATORS = (
    "ADD",
    "AVERAGE_POOL_2D",
    "CONCATENATION",
    "CONV_2D",
    "FULLY_CONNECTED",
    "DEPTHWISE_CONV_2D",
    "L2_NORMALIZATION",
    "MAX_POOL_2D",
    "MEAN",
    "MUL",
    "PAD",
    "QUANTIZE",
    "RESHAPE",
    "SOFTMAX",
    "SUB",
    "RELU",
    "REDUCE_MAX",
    "STRIDED_SLICE",
    "HARD_SWISH",
)


def format_count_column(operator: str) -> str:
    return f"{operator}_count"


PUBLISHED_FEATURES = (
    "image_shape",
    "width_multiplier",
    "depth_multiplier",
    "pooling_mode",
    "model_size_bytes",
    "onchip_mem_used_bytes",
    "onchip_mem_remain_bytes",
    "offchip_mem_used_bytes",
    "total_ops",
    "tpu_ops",
    "cpu_ops",
    "inference_time_ms",
    *map(format_count_column, PUBLISHED_OPERATORS),
)
METADATA_COLUMNS = ("report_status", "report_note", "report_files")
"""The status and the sources of each row from `read_workloads`. These are not features."""


def is_count_column(name: str) -> bool:
    return re.fullmatch(r"[A-Z][A-Z0-9_]*_count", name) is not None


def add_operator_counts(table: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """Add the unpublished operators among `names` that the table has no column for.

    A table has such a column only if one of its models uses the operator. The count is zero
    where a row's other counts add up to its total, and otherwise not known.
    """
    absent = set(filter(is_count_column, names)) - {*table.columns, *PUBLISHED_FEATURES}
    counts = list(filter(is_count_column, table.columns))
    if not (absent and counts and "total_ops" in table.columns):
        return table
    listed_total = pl.sum_horizontal(pl.col(counts).cast(pl.Float64, strict=False))
    zero_or_null = pl.when(listed_total == pl.col("total_ops").cast(pl.Float64, strict=False)).then(
        0
    )
    return table.with_columns(zero_or_null.alias(name) for name in sorted(absent))
