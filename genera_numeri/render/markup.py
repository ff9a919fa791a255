"""The templates of this package, in which every value is escaped."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from genera_numeri.render import escape

if TYPE_CHECKING:
    from jinja2 import Environment


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    return Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )


def _printable(value: object) -> object:
    """XML has no way to write most control characters. Finished markup is a subclass of str."""
    if isinstance(value, str) and not hasattr(value, "__html__"):
        return escape.terminal(value)
    return value
