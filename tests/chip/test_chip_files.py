import pytest

from manywatt.chip import Chip, Core, Mesh, Thermal, list_presets, read_chip, write_chip
from manywatt.errors import InputError
from manywatt.graphs import TaskGraph
from manywatt.mapping import pose

MEASURED_POINTS = [{"frequency_hz": 1e8, "voltage_v": 0.6, "busy_w": 0.001}]


@pytest.mark.parametrize(
    "chip",
    [
        *map(read_chip, list_presets()),
        Chip(),
        Chip(mesh=Mesh(rows=3), thermal=Thermal(), base_power_w=0.5, core=Core(sleep={})),
        Chip(core={"operating_points": MEASURED_POINTS, "leakage_w": 0.01}),
        Chip(
            limits=['quotes " and \\ and\nnewlines'],
            interconnect={"latency_s": 1e-6},
            clusters=[{"name": "é", "sleep": {}, "operating_points": [{}, {"name": "b"}]}],
        ),
    ],
)
def test_write_chip_round_trips(tmp_path, chip):
    write_chip(chip, tmp_path / "chip.toml")
    assert read_chip(tmp_path / "chip.toml") == chip


@pytest.mark.parametrize("name", list_presets())
def test_preset_states_its_source_and_limits_in_results(name):
    chip = read_chip(name.upper())
    [note] = pose(TaskGraph.from_arrays([1], [], []), chip=chip, deadline_s=1).graph.notes
    assert chip.name == name
    assert chip.source
    assert chip.limits
    assert all(text in note for text in (name, chip.source, *chip.limits))


def test_file_takes_precedence_over_preset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kilocore").write_text("[mesh]\nrows = 3")
    (tmp_path / "rk3399").mkdir()
    assert read_chip("kilocore").mesh.rows == 3
    assert read_chip("rk3399").core_count == 6


def test_unknown_preset_is_refused_with_a_suggestion():
    with pytest.raises(InputError, match=r"Did you mean odroid-xu3\? The presets are kilocore"):
        read_chip("odroid")


def test_list_and_show_commands(cli):
    assert list(cli("chip", "list", "--json").json) == list_presets()
    assert Chip(**cli("chip", "show", "rk3399", "--json").json) == read_chip("rk3399")
