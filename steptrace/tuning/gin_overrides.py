"""Makes tuned values of the script's own gin parameters win over whatever it parses."""

from typing import Callable, Dict, List

import gin

from steptrace.interception import Interception


class GinOverrides:
    """They are bound again after each parse, as the configurables may not exist before it."""

    def __init__(self, parameters: Dict[str, str]) -> None:
        self._parameters = parameters
        self._interceptions = [Interception(module, "parse_config", self._parse) for module in (gin, gin.config)]

    def _parse(self, parse: Callable[..., object], *args: object, **kwargs: object) -> object:
        parsed = parse(*args, **kwargs)
        parse([f"{name} = {value}" for name, value in self._parameters.items()], skip_unknown=True)
        return parsed

    def unused(self) -> List[str]:
        """Those that no configurable of the script's has taken up."""
        used = {name for line in gin.operative_config_str().splitlines() for name in line.split(" = ")[:1]}
        return [name for name in self._parameters if not any(_same_parameter(name, binding) for binding in used)]


def _same_parameter(first: str, second: str) -> bool:
    """gin lets a name leave out its modules."""
    return first.rpartition("/")[2].split(".")[-2:] == second.rpartition("/")[2].split(".")[-2:]
