"""One folder for each framework, found by being here. Its `plugin.py` defines `FRAMEWORK`."""

import pkgutil


def framework_names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__) if module.ispkg)
