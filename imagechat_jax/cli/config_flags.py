"""The --config flag, and the --config.x.y flags that change its fields."""

import re
from collections.abc import Sequence

from absl import flags
from ml_collections import ConfigDict, config_flags

from imagechat_jax.core import checks, configs
from imagechat_jax.errors import UserError

_HELP = (
    "A preset's name or a .py file, then perhaps :variant, as in retrieval:small. "
    "Change a field with --config.train.epochs=3."
)


def define(values: flags.FlagValues, argv: Sequence[str]) -> None:
    """Adds --config. Its fields become flags too, so it is loaded before they are parsed."""
    flags.DEFINE_string("config", None, _HELP, values)
    early = flags.FlagValues()
    spec = flags.DEFINE_string("config", None, _HELP, early)
    early(list(argv), known_only=True)
    if not spec.value or {"-h", "--help"} & set(argv):
        return
    config = configs.load(spec.value)
    for argument in argv:
        if re.match(r"--config\.(\w+\.)?task\b", argument):
            raise UserError("The task comes with its config. Choose another --config.")
        if field := re.match(r"--(?:no)?config\.([^=]*)", argument):
            checks.check_name(field[1], config)
    overrides = [argument for argument in argv if re.match(r"--(no)?config\.", argument)]
    fields = flags.FlagValues()
    config_flags.DEFINE_config_dict("config", config, flag_values=fields, sys_argv=["", *overrides])
    for name in fields:
        values[name] = fields[name] if name != "config" else _Loaded(fields[name].value)


class _Loaded(flags.Flag):
    """A --config whose value was found before parsing."""

    def __init__(self, config: ConfigDict) -> None:
        parser: flags.ArgumentParser[str] = flags.ArgumentParser()
        serializer: flags.ArgumentSerializer[str] = flags.ArgumentSerializer()
        super().__init__(parser, serializer, "config", None, _HELP, allow_override=True)
        self._config = config

    def parse(self, argument: str) -> None:
        self.value, self.spec = self._config, argument
