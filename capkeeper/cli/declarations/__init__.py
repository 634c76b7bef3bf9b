"""Each command's arguments, flags and help. What it does is in `capkeeper.cli.commands`.

A command imports that only when it runs, so that `--help` and `validate` start fast.
"""
