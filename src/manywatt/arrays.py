"""Short names for the array types that the packages pass around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
AnyFloats = NDArray[np.floating[Any]]  # where float32 saves memory or time
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
