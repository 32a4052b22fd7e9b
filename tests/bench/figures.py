"""Samples, and the table and JSON made of them."""

import math
import statistics

# What each measure is held against.
BASELINES = {"unplug": "udevd", "replug": "udevd"}
OTHER_BASELINE = "bare grpcio"


class Figures:
    def __init__(self):
        self._rows = []

    def add(self, measure, subject, resources, samples, unit="ms"):
        ordered = sorted(samples)
        self._rows.append(
            {
                "measure": measure,
                "subject": subject,
                "resources": resources,
                "unit": unit,
                "samples": len(ordered),
                "median": round(statistics.median(ordered), 3),
                # By nearest rank: the worst, with fewer than 100 samples.
                "p99": round(ordered[math.ceil(0.99 * len(ordered)) - 1], 3),
            }
        )

    def rows(self):
        """By measure, each with the ratio of its median to its baseline's in this run."""
        medians = {(r["measure"], r["subject"], r["resources"]): r["median"] for r in self._rows}
        order = list(dict.fromkeys(row["measure"] for row in self._rows))
        rows = []
        for row in sorted(self._rows, key=lambda row: order.index(row["measure"])):
            baseline = BASELINES.get(row["measure"], OTHER_BASELINE)
            base = medians.get((row["measure"], baseline, row["resources"]))
            ratio = round(row["median"] / base, 2) if base else None
            rows.append({**row, "baseline": baseline if base else None, "ratio": ratio})
        return rows

    def table(self):
        lines = [("MEASURE", "SUBJECT", "RESOURCES", "MEDIAN", "P99", "UNIT", "SAMPLES", "RATIO")]
        for row in self.rows():
            has_ratio = row["ratio"] and row["subject"] != row["baseline"]
            lines.append(
                (
                    *(str(row[key]) for key in ("measure", "subject", "resources")),
                    *(f"{row[key]:.2f}" for key in ("median", "p99")),
                    row["unit"],
                    str(row["samples"]),
                    f"{row['ratio']:g} x {row['baseline']}" if has_ratio else "",
                )
            )
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join(
            "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip()
            for line in lines
        )
