"""The derivatives of the operations that angles may use."""

from collections.abc import Callable

import numpy as np

from qexec.support.arrays import Floats

# By sympy's name, one for each argument, as a function of the arguments and the result. Kinks have
# the slopes that JAX gives them, and steps have none.
PARTIALS: dict[str, tuple[Callable[..., Floats | float], ...]] = {
    "Add": (lambda x, y, z: 1.0, lambda x, y, z: 1.0),
    "Mul": (lambda x, y, z: y, lambda x, y, z: x),
    "Pow": (
        lambda x, y, z: np.where(y == 0, 0, y * x ** (y - 1)),
        lambda x, y, z: z * np.log(np.where(x == 0, 1, x)),
    ),
    "Mod": (lambda x, y, z: 1.0, lambda x, y, z: -(x // y)),
    "Max": (lambda x, y, z: np.heaviside(x - y, 0.5), lambda x, y, z: np.heaviside(y - x, 0.5)),
    "Min": (lambda x, y, z: np.heaviside(y - x, 0.5), lambda x, y, z: np.heaviside(x - y, 0.5)),
    "atan2": (lambda x, y, z: y / (x**2 + y**2), lambda x, y, z: -x / (x**2 + y**2)),
    "Abs": (lambda x, z: np.where(x < 0, -1.0, 1.0),),
    "sign": (),
    "floor": (),
    "ceiling": (),
    "exp": (lambda x, z: z,),
    "log": (lambda x, z: 1 / x,),
    "sin": (lambda x, z: np.cos(x),),
    "cos": (lambda x, z: -np.sin(x),),
    "tan": (lambda x, z: 1 + z**2,),
    "asin": (lambda x, z: (1 - x**2) ** -0.5,),
    "acos": (lambda x, z: -((1 - x**2) ** -0.5),),
    "atan": (lambda x, z: 1 / (1 + x**2),),
    "sinh": (lambda x, z: np.cosh(x),),
    "cosh": (lambda x, z: np.sinh(x),),
    "tanh": (lambda x, z: 1 - z**2,),
    "asinh": (lambda x, z: (x**2 + 1) ** -0.5,),
    "acosh": (lambda x, z: (x**2 - 1) ** -0.5,),
    "atanh": (lambda x, z: 1 / (1 - x**2),),
}
