"""Measure skflexsurv beside its peers, or time all of its methods."""

import argparse
from functools import partial

from tests.benchmarks import after_fit, larger_models, page, peers, real_data, sweep


def add_choice(parser, name, choices):
    parser.add_argument(
        f"--{name}", nargs="+", choices=list(choices), default=list(choices)
    )


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m tests.benchmarks", description=__doc__)
    parser.add_argument(
        "--tiny", action="store_true", help="tiny inputs, to check that it runs"
    )
    modes = parser.add_subparsers(dest="mode", required=True)

    table = modes.add_parser("peers", help=peers.__doc__)
    add_choice(table, "rows", peers.ROWS | larger_models.ROWS)
    table.set_defaults(run=partial(peers.run, rows=peers.ROWS | larger_models.ROWS))
    table.add_argument("--no-peers", action="store_true", help="measure our side only")

    calls = modes.add_parser("after_fit", help=after_fit.__doc__)
    add_choice(calls, "rows", after_fit.ROWS)
    calls.set_defaults(run=after_fit.run)

    modes.add_parser("real_data", help=real_data.__doc__).set_defaults(
        run=real_data.run
    )

    tables = modes.add_parser("page", help=page.__doc__)
    add_choice(tables, "tables", page.TABLES)
    tables.set_defaults(run=page.run, no_peers=False)

    wide = modes.add_parser("sweep", help=sweep.__doc__)
    add_choice(wide, "families", sweep.FAMILIES)
    add_choice(wide, "censoring", sweep.CENSORING)
    add_choice(wide, "sizes", sweep.SIZES)
    wide.add_argument(
        "--all", action="store_true", help="every family under every kind of censoring"
    )
    wide.add_argument("--csv", help="a file for all the timings")
    wide.set_defaults(run=sweep.run)

    options = parser.parse_args(arguments)
    options.run(options)


if __name__ == "__main__":
    main()
