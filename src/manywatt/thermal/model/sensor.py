"""A temperature sensor on a die."""

from dataclasses import dataclass

from manywatt.errors import InputError
from manywatt.thermal.model.grid import Grid


@dataclass(frozen=True)
class SensorReading:
    name: str
    temperature_k: float
    position_m: tuple[float, float] | None = None
    """From the first die's bottom left corner. Without it, `name` is the block that is read."""

    def find_cell(self, grid: Grid) -> int:
        """Return the row-major index of the cell that contains the sensor."""
        assert self.position_m is not None
        x_m, y_m = self.position_m
        if not (0 <= x_m <= grid.width_m * (1 + 1e-9) and 0 <= y_m <= grid.height_m * (1 + 1e-9)):
            raise InputError(
                f"Sensor {self.name:.40} is at ({x_m * 1e3:g}, {y_m * 1e3:g}) mm, outside the "
                f"die of {grid.width_m * 1e3:g} by {grid.height_m * 1e3:g} mm."
            )
        row = max(grid.rows - 1 - int(y_m / grid.cell_height_m), 0)
        return row * grid.columns + min(int(x_m / grid.cell_width_m), grid.columns - 1)
