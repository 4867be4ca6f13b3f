"""Measure every figure of docs/performance.md, and write its tables."""

import os
import platform
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from skflexsurv.datasets import make_two_piece_survival
from tests.benchmarks import larger_models, peers, real_data, sweep
from tests.benchmarks.workloads import estimator, simulated, timed

PATH = Path(__file__).parents[2] / "docs" / "performance.md"
HEADLINES = "lung student_t veterans 500x50 2000x100 10000x10 100000x20".split()  # noqa: SIM905
NO_AVX512 = {"NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR"}
METHODS = {
    "fit": "`fit`",
    "predict": "`predict`",
    "log_score": "`log_score`",
    "curves.__call__": "Survival curves",
    "predict_residual_life": "`predict_residual_life`",
    "curves.hazard": "Hazard curves",
    "curves.interval[:100]": "Credible bands, 100 rows",
    "summary": "`summary`",
    "criteria": "`criteria`",
}
SLOW = [  # rows, columns, errors, true skew, prior
    (400, 60, "normal", 0.8, "flat"),
    (500, 80, "laplace", 0.3, "flat"),
    (2000, 200, "laplace", 0.3, "flat"),
    (200, 500, "logistic", 0.3, "auto"),
    (200_000, 5, "logistic", 1 - 1e-9, "auto"),
]


def number(value, unit=""):
    if np.isnan(value):
        return "not measured"
    rounded = float(f"{value:.{3 if value >= 100 else 2}g}")
    return f"{rounded:,g}{unit}" if rounded < 1e5 else f"{rounded:,.0f}{unit}"


def markdown(header, rows):
    lines = [
        "| " + " | ".join(row).replace(" x ", " × ") + " |" for row in (header, *rows)
    ]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def results(rows, names, options):
    """Yield the rows' results; of a long list, only the best and the worst."""
    for name in names:
        found = list(rows[name](options))
        print(*found, sep="\n", flush=True)
        assert not any("DI" in result.note for result in found), "the draws differ"
        ranked = sorted(found, key=lambda result: result.ours)
        yield from found if len(found) < 5 else [ranked[0], ranked[-1]]


def cells(result):
    ours, theirs = (number(x, f" {result.unit}") for x in (result.ours, result.theirs))
    return [result.task, ours, f"{result.peer}, {theirs}" if result.peer else ""]


def machine(options):
    info = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    (chip, *_) = [*re.findall(r"model name\s*: (.*)", info), platform.machine()]
    versions = ", ".join(f"{name} {v}" for name, v in peers.versions().items())
    return (
        f"Measured on {os.cpu_count()} cores of an {chip} "
        f"{'with' if 'avx512f' in info else 'without'} AVX-512, with Python "
        f"{platform.python_version()},\n{versions}."
    )


def headlines(options):
    found = list(results(peers.ROWS, HEADLINES, options))
    command = [sys.executable, "-m", "tests.benchmarks", *["--tiny"] * options.tiny]
    command += ["peers", "--no-peers", "--rows", *HEADLINES]
    lines = subprocess.check_output(command, env=os.environ | NO_AVX512, text=True)
    slower = {
        line[:46].strip(): float(line[46:57].replace(",", ""))
        for line in lines.splitlines()[4:]
    }
    rows = []
    for result in found:
        rate = next(rate for task, rate in slower.items() if task in result.task)
        ratios = (number(ours / result.theirs, "×") for ours in (result.ours, rate))
        rows.append([*cells(result), *ratios])
    return markdown(
        ["Data and errors", "skflexsurv", "Peer", "Ratio", "Without AVX-512"], rows
    )


def ratios(rows, names, header):
    def table(options):
        found = results(rows, names, options)
        return markdown(
            header,
            [[*cells(r), number(r.advantage, "×")][: len(header)] for r in found],
        )

    return table


def survset(options):
    table = real_data.measure(options)
    levels = {"Median": 0.5, "90th percentile": 0.9, "Greatest": 1}
    spread = markdown(
        [f"Over {len(table)} fits of {table['set'].nunique()} sets", *levels],
        [
            [label, *(number(table[key].quantile(q), unit) for q in levels.values())]
            for label, key, unit in [
                ("skflexsurv", "ours", " s"),
                ("lifelines", "theirs", " s"),
                ("Our time over lifelines'", "ratio", ""),
            ]
        ],
    )
    worst = [
        [
            f"`{r.set}`, {r.rows:,} x {r.columns}",
            f"`{r.estimator}`",
            r.method,
            number(r.ours, " s"),
            number(r.ratio),
        ]
        for r in table.head(4).itertuples()
    ]
    header = ["The worst ratios", "Estimator", "Method", "Fit", "Over lifelines'"]
    return f"{spread}\n\n{markdown(header, worst)}"


def larger_on_survset(options):
    rows = []
    for name, fits in real_data.measure_larger(options).groupby("model", sort=False):
        median, worst = (
            fits[["ours", "ratio"]].median(),
            fits.loc[fits["ours"].idxmax()],
        )
        slowest = f"{number(worst['ours'], ' s')}, `{worst['set']}`"
        rows.append(
            [name, number(median["ours"], " s"), number(median["ratio"]), slowest]
        )
    return markdown(["Model", "Median fit", "Over lifelines'", "Slowest"], rows)


def methods(options):
    sizes = [(80, 2)] if options.tiny else [sweep.SIZES[k] for k in ("small", "large")]
    runs = [
        [
            dict(sweep.time_cell("logistic", *simulated(*size), METHODS))
            for _ in range(3)
        ]
        for size in sizes
    ]
    rows = [
        [label, *(number(1e3 * min(run[key] for run in own), " ms") for own in runs)]
        for key, label in METHODS.items()
    ]
    return markdown(["Call", *(f"{n:,} x {p}" for n, p in sizes)], rows)


def slow(options):
    rows = []
    for n, p, family, skew, prior in SLOW:
        size = (80, 2) if options.tiny else (n, p)
        data = make_two_piece_survival(*size, family=family, skew=skew, random_state=0)
        seconds, model = timed(lambda: estimator(family, coef_prior=prior).fit(*data))  # noqa: B023
        cells = f"{n:,} x {p}", family, f"{skew:.1f}", f'`"{prior}"`'
        rows.append([*cells, model.diagnostics_.route[-1][0], number(seconds, " s")])
    return markdown(
        ["Data", "Errors", "True skew", "`coef_prior`", "Method", "Fit"], rows
    )


POINT_ESTIMATES = "families million n_jobs curves score new_process".split()  # noqa: SIM905
HEADER = ["Task", "skflexsurv", "Against"]
TABLES = {
    "machine": machine,
    "point estimates": ratios(peers.ROWS, POINT_ESTIMATES, HEADER),
    "headlines": headlines,
    "larger models": ratios(
        larger_models.ROWS,
        list(larger_models.ROWS)[:-1],
        ["Data and model", "skflexsurv", "Peer", "Ratio"],
    ),
    "many groups": ratios(larger_models.ROWS, ["many_groups"], HEADER),
    "real data": survset,
    "larger models on real data": larger_on_survset,
    "slow": slow,
    "methods": methods,
}


def run(options):
    for name in options.tables:
        seconds, table = timed(lambda: TABLES[name](options), time.perf_counter)  # noqa: B023
        print(f"{table}\n({name}: {seconds:.0f} s)\n", flush=True)
        before, rest = PATH.read_text("utf-8").split(opening := f"<!-- {name} -->\n")
        after = rest[rest.index("<!-- end -->") :]
        PATH.write_text(f"{before}{opening}\n{table}\n\n{after}", "utf-8")
