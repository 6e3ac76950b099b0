"""The protocols, by the kind of step that each carries out.

Each module has `cost(step)`, and `party` and `dealer`, which take the role, the step, and the
role's terms of the step's inputs. docs/protocols.md has the whole argument.
"""

from types import ModuleType

from interpkit.secure.protocols import (
    compare,
    depart,
    guard,
    hand_over,
    hide,
    lift,
    mask,
    opening,
    reveal,
    select,
    settle,
    spline,
    truncate,
)

PROTOCOLS: dict[str, ModuleType] = {
    "compare": compare,
    "depart": depart,
    "guard": guard,
    "hand_over": hand_over,
    "hide": hide,
    "lift": lift,
    "mask": mask,
    "open": opening,
    "reveal": reveal,
    "select": select,
    "settle": settle,
    "spline": spline,
    "truncate": truncate,
}
