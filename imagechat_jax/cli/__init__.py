"""The `imagechat` command.

Each command is a module whose docstring is its help, with `define(values, argv)`, which adds
its flags, and `run(arguments, values)`, which returns a `common.Output`.
"""
