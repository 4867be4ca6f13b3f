"""Measure skflexsurv beside its peers, or time all of its methods."""

import argparse

from tests.benchmarks import after_fit, peers, sweep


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
    add_choice(table, "rows", peers.ROWS)
    table.add_argument("--no-peers", action="store_true", help="measure our side only")

    add_choice(
        modes.add_parser("after_fit", help=after_fit.__doc__), "rows", after_fit.ROWS
    )

    wide = modes.add_parser("sweep", help=sweep.__doc__)
    add_choice(wide, "families", sweep.FAMILIES)
    add_choice(wide, "censoring", sweep.CENSORING)
    add_choice(wide, "sizes", sweep.SIZES)
    wide.add_argument(
        "--all", action="store_true", help="every family under every kind of censoring"
    )
    wide.add_argument("--csv", help="a file for all the timings")

    options = parser.parse_args(arguments)
    {"peers": peers, "sweep": sweep, "after_fit": after_fit}[options.mode].run(options)


if __name__ == "__main__":
    main()
