"""A simulated accelerator, and a study of it."""

GRID = {"unroll": [1, 2, 4, 8, 16, 32], "simd": [1, 2, 4, 8, 16], "banks": list(range(1, 13))}
SMALL = {"unroll": [1, 2, 4], "simd": [1, 2], "banks": [1]}


def simulate_design(unroll, simd, banks):
    """Cycles and area. Bank conflicts are pseudo-random in `unroll`, `simd` and `banks`."""
    conflicts = 1 + (unroll * 7 + simd * 13 + banks * banks * 5) % 11 / 4
    return {
        "cycles": 1e4 * conflicts / (unroll * simd) ** 0.7,
        "area": 3 * unroll + 5 * simd + banks,
    }


def estimate_design(**design):
    return {name: value**0.9 / 50 for name, value in simulate_design(**design).items()}


def build_study(budget, function=simulate_design, **overrides):
    high = {"function": function, "budget": budget}
    return {"minimize": ["cycles", "area"], "parameters": GRID, "high": high} | overrides
