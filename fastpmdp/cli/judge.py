"""The command `judge`."""

import argparse

from ..logs import off_policy
from . import flags


def judge(options: argparse.Namespace) -> None:
    found = off_policy.judge(options.log, options.policy, options.period, **flags.reading(options))
    print(found)
    for note in found.notes():
        print(f"\nNote: {note}")


def register(add: flags.Add) -> None:
    command = add("judge", judge, "say what a policy would earn, by a log that it was not fitted to")
    command.add_argument("log", metavar="LOG", help="a CSV, Excel or Parquet file with states, actions and rewards")
    command.add_argument("--policy", required=True, metavar="POLICY.csv", help="the policy file")
    period = "the period by which steps are told apart (default: from the policy and the log)"
    command.add_argument("--period", type=flags.value, metavar="N", help=period)
    flags.add_reading(command)
