from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from manywatt.errors import InputError
from manywatt.thermal import read_package, solve, write_package
from manywatt.thermal.formats.ptrace import read_mean_power
from manywatt.thermal.formats.steady import list_node_temperatures

ROOT = Path(__file__).parents[2]
FILES = {
    "a.flp": "left 0.002 0.004 0 0\nright 0.002 0.004 0.002 0\n",
    "via.flp": "glue 0.003 0.004 0 0\nvia 0.001 0.004 0.003 0 4e6 0.01\n",
    "a.lcf": "0\nY\nY\n1.75e6\n0.01\n1e-4\na.flp\n1\nY\nN\n4e6\n0.25\n2e-5\nvia.flp\n"
    "2\nY\nY\nsilicon\n1e-4\na.flp\n",
    "a.materials": "silicon\nsolid\n130\n1.6e6\nwater\nfluid\n0.6\n4e6\n9e-4\n",
    "a.ptrace": "left right right left\n1 2 3 4\n3 4 5 6\n",
    "a.config": "-r_convec 0.5\n-ambient 300\n-grid_rows 4\n-grid_cols 8\n"
    "-materials_file a.materials\n-grid_layer_file a.lcf\n",
    "a.toml": (ROOT / "examples/soc.toml").read_text(),
}


def solve_files(directory, changes=None, **options):
    for name, text in (FILES | (changes or {})).items():
        (directory / name).write_bytes(text.encode())
    if "a.toml" in (changes or {}):
        return solve(read_package(directory / "a.toml"), shape=(4, 4))
    return solve(read_package(directory / "a.config", options=options), directory / "a.ptrace")


def test_a_stack_is_read_with_its_materials_and_repeated_names(tmp_path):
    solution = solve_files(tmp_path)
    assert [layer.conductivity_w_mk for layer in solution.package.layers] == [100, 4, 130]
    assert solution.temperature_k.shape == (5, 4, 8)
    np.testing.assert_allclose(solution.power_mw_mm2[:, 0, [0, -1]] * 8e-3, [[2, 3], [5, 4]])
    assert solution.package.centred_nodes
    assert not solve_files(tmp_path, detailed_3D="off").package.centred_nodes
    assert solve_files(tmp_path, r_convec="2").package.convection_k_per_w == 2
    assert [name for name, _ in list_node_temperatures(solution)][3::2][:4] == [
        "layer_1_via",
        "layer_2_right",
        "hsp_right",
        "hsink_right",
    ]


@pytest.mark.parametrize("name", [name for name in FILES if name != "a.toml"])
def test_bom_crlf_and_comments_do_not_change_the_result(tmp_path, name):
    lines = FILES[name].replace(" ", " \t").splitlines()
    text = "\ufeff# title\r\n\r\n" + "\r\n\r\n".join(f"  {line}  # note" for line in lines)
    assert solve_files(tmp_path, {name: text}).peak_k == solve_files(tmp_path).peak_k


def test_a_floorplan_may_start_anywhere_and_list_wires(tmp_path):
    translated = "left 0.002 0.004 -0.001 0.01\nright 0.002 0.004 0.001 0.01\nleft right 1.0\n"
    assert solve_files(tmp_path, {"a.flp": translated}).peak_k == pytest.approx(
        solve_files(tmp_path).peak_k
    )


def test_trace_names_are_case_insensitive_unless_ambiguous(tmp_path):
    upper_case = solve_files(tmp_path, {"a.ptrace": FILES["a.ptrace"].upper()})
    np.testing.assert_array_equal(upper_case.power_mw_mm2, solve_files(tmp_path).power_mw_mm2)
    (tmp_path / "a.flp").write_text(FILES["a.flp"].replace("right", "Left"))
    solution = solve(read_package(floorplan=tmp_path / "a.flp"), {"Left": 0, "left": 8})
    assert solution.power_mw_mm2[0, 0, [0, -1]] == pytest.approx([1000, 0])


def test_a_long_trace_is_averaged_and_its_errors_are_located(tmp_path):
    trace = "a b\n" + "".join(f"{watts} 1\n" for watts in range(70_001))
    (tmp_path / "a.ptrace").write_text(trace)
    names, mean_w = read_mean_power(tmp_path / "a.ptrace")
    assert (names, mean_w.tolist()) == (["a", "b"], [35_000, 1])
    (tmp_path / "a.ptrace").write_text(trace + "1 -1")
    with pytest.raises(InputError, match="sample 70002: the power of b"):
        read_mean_power(tmp_path / "a.ptrace")


@pytest.mark.parametrize("suffix", [".ptrace", ".csv"])
@pytest.mark.parametrize(
    "text",
    [
        "a,bus_w\n1,2\n",
        "a;bus_w;\n1;2;\n",
        '"a"\t"bus_w"\n1\t2',
        "Power of run 3\n\na\tbus_w\n1\t2\n",
        "Power in mW\na\tbus_w\n1000\t2000\n",
        "# unit: mW\na\tbus_w\n1000\t2000\n",
        "a\tbus_w\nW\tmW\n1\t2000\n",
        "a\tbus_w\n[mW]\t[mW]\n1000\t2000\n",
        "a (mW)\tbus_w [uW]\n1000\t2e6\n",
    ],
)
def test_separators_titles_and_units_of_a_trace_give_the_same_watts(tmp_path, text, suffix):
    (tmp_path / f"a{suffix}").write_text(text)
    names, mean_w = read_mean_power(tmp_path / f"a{suffix}")
    assert names == ["a", "bus_w"]
    np.testing.assert_allclose(mean_w, [1, 2], rtol=1e-12)


def test_a_table_with_an_ambiguous_unit_is_not_read_as_watts(tmp_path):
    (tmp_path / "power.csv").write_text("a,b\nMW,MW\n1,2\n")
    with pytest.raises(InputError, match="MW"):
        read_mean_power(tmp_path / "power.csv")


def test_power_may_be_a_spreadsheet_or_a_mapping(tmp_path):
    (tmp_path / "a.flp").write_text(FILES["a.flp"])
    (tmp_path / "power.csv").write_text("right;left\n1,5;2,5\n2,5;3,5\n")
    package = read_package(floorplan=tmp_path / "a.flp")
    expected = solve(package, {"left": 3, "right": 2}).temperature_k
    np.testing.assert_array_equal(solve(package, tmp_path / "power.csv").temperature_k, expected)
    for watts in -2, np.nan:
        with pytest.raises(InputError, match=f"the power of right is {watts}"):
            solve(package, {"left": 3, "right": watts})


@pytest.mark.parametrize(("die", "left_mm"), [("[8, 6]", 4), ("[2, 2]", 0)])
def test_a_floorplan_keeps_its_position_on_a_die_of_stated_size(tmp_path, die, left_mm):
    (tmp_path / "a.flp").write_text("chiplet 0.002 0.002 0.004 0.001\n")
    (tmp_path / "a.toml").write_text(
        f"die_mm = {die}\ncooling = {{ ambient_c = 25, resistance_k_per_w = 1 }}\n"
        'layers = [{ thickness_um = 300, conductivity_w_mk = 130, floorplan = "a.flp" }]'
    )
    assert read_package(tmp_path / "a.toml").die.floorplan.left_m == [left_mm * 1e-3]


@pytest.mark.parametrize("option", ["package_model_used", "use_microchannels"])
def test_an_unsupported_option_is_rejected_by_name(tmp_path, option):
    solve_files(tmp_path, {"a.config": FILES["a.config"] + f"-{option} 0\n"})
    with pytest.raises(InputError, match=f"line 7: -{option} is on"):
        solve_files(tmp_path, {"a.config": FILES["a.config"] + f"-{option} 1\n"})


def test_heat_capacities_are_read_from_layers_materials_and_blocks(tmp_path):
    package = solve_files(tmp_path, p_sink="2e6").package
    capacities = [layer.heat_capacity_j_m3k for layer in package.all_layers]
    assert capacities == [1.75e6, 4e6, 1.6e6, 3.55e6, 2e6]
    np.testing.assert_array_equal(package.layers[1].floorplan.heat_capacity_j_m3k, [np.nan, 4e6])


def test_each_kind_of_package_selects_its_model(tmp_path):
    floorplan, config = ROOT / "examples/quad.flp", tmp_path / "a.config"
    config.write_text("-ambient 300")
    power = ROOT / "examples/quad.ptrace"
    assert solve(read_package(floorplan=floorplan), power).model == "resolved"
    assert solve(read_package(ROOT / "examples/soc.toml")).model == "resolved"
    assert solve(read_package(config, floorplan=floorplan), power).model == "block"
    assert solve(read_package(config, floorplan=floorplan), power, shape=(4, 4)).model == "hotspot"
    assert (
        solve(read_package(config, floorplan=floorplan, model="resolved"), power).model
        == "resolved"
    )
    assert solve_files(tmp_path).model == "hotspot"


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("a.config", "r_convec", "r_convc", "line 1: .*Did you mean -r_convec"),
        ("a.config", "300", "25", "line 2: .*looks like Celsius"),
        ("a.config", "0.5", "0,5", "line 1: .*with a point"),
        ("a.config", "0.5", "-1", "convection resistance is -1"),
        ("a.config", "-ambient 300", "-r_convec 1", "line 2: .*another value at .*line 1"),
        ("a.config", "-materials_file a.materials\n", "", "line 18: .*--materials"),
        ("a.flp", "0.002 0.004 0 0", "2 4 0 0", "line 1: the width is 2, .* metres"),
        ("a.flp", "right", "left", "line 2: there is already a block named left"),
        ("a.flp", "0 0\n", "0\n", "line 1: expected a name, width"),
        ("a.flp", "0.004 0 0\n", "0.004\n", "line 1: expected a name, width"),
        ("a.flp", "left", "name width height x y\nleft", "line 1: .*header, start it with #"),
        ("a.flp", "left 0.002 0.004 0 0", "left,0.002,0.004,0,0", "spaces or tabs"),
        ("a.config", "-r_convec", "Cooling\n-r_convec", "line 1: .*title"),
        ("a.lcf", "0\nY", "Layers\n0\nY", "line 1: .*title"),
        ("a.lcf", "1e-4", "0.1 mm", "line 6: the thickness is in mm"),
        ("a.ptrace", "1 2 3 4", "V V V V\n1 2 3 4", "is in V, not in a unit of power"),
        ("a.ptrace", "1 2 3 4\n3 4 5 6\n", "", "not followed by any line of watts"),
        ("a.toml", "thickness_um", 'floorplan = "\\u0000"\nthickness_um', "floorplan is"),
        ("via.flp", "0.003 0 4e6", "0.005 0 4e6", "span 4 by 4 mm, but the die is 6 by 4"),
        ("a.lcf", "2\nY\nY", "3\nY\nY", "there is no layer 2"),
        ("a.lcf", "via.flp", "channels.csv", "line 14: .*microchannels"),
        ("a.lcf", "via.flp", "lost.flp", "line 14: .*lost.flp: cannot be read"),
        ("a.lcf", "silicon\n1e-4\na.flp", "silicon", "line 15: .*ends before .* the thickness"),
        ("a.ptrace", "right left", "right lfet", "no power for left, and no block for lfet"),
        ("a.ptrace", "3 4 5 6", "3 4 5", "line 3: has 3 values"),
        ("a.ptrace", "3 4 5 6", "3 x 5 6", "line 3: the power of right is 'x'"),
        ("a.ptrace", "3 4 5 6", "3 -4 5 6", "sample 2: the power of right is -4"),
        ("a.toml", "ambient_c = 25", "ambient_k = 25", "write ambient_c"),
        ("a.toml", "ambient_c = 25", "ambient_c = 298", "write ambient_k"),
        ("a.toml", "thickness_um", "thickness_mm", "thickness_mm is not a known key"),
        ("a.toml", "[8, 6]", "[6, 8]", "but the die is 6 by 8"),
        ("a.toml", "die_mm", "format = 2\ndie_mm", "format is 2"),
    ],
)
def test_a_parse_error_reports_its_location(tmp_path, name, old, new, message):
    with pytest.raises(InputError, match=message):
        solve_files(tmp_path, {name: FILES[name].replace(old, new, 1)})


@settings(max_examples=150)
@given(
    st.sampled_from(sorted(FILES)),
    st.floats(0, 1),
    st.integers(0, 12),
    st.sampled_from(["", "\n", " ", "-", "nan", "1e308", "1e-320", "0", "#", "/", "é", "9" * 400]),
)
def test_a_corrupt_file_solves_or_raises_input_error(
    tmp_path_factory, name, position, deleted_count, inserted
):
    start = int(position * len(FILES[name]))
    text = FILES[name][:start] + inserted + FILES[name][start + deleted_count :]
    try:
        solution = solve_files(tmp_path_factory.getbasetemp(), {name: text})
    except InputError:
        return
    assert solution.heat_out_w == pytest.approx(solution.power_w, rel=1e-3)


@pytest.mark.parametrize("ambient", ["300", "500"])
def test_a_written_package_solves_like_the_original(tmp_path, ambient):
    original = solve_files(tmp_path, ambient=ambient, model_secondary="1")
    write_package(original.package, tmp_path / "saved.toml")
    reloaded = solve(read_package(tmp_path / "saved.toml"), tmp_path / "a.ptrace", shape=(4, 8))
    np.testing.assert_allclose(reloaded.temperature_k, original.temperature_k, atol=1e-4, rtol=0)


def test_a_calibration_saved_in_format_1_still_opens():
    package = read_package(ROOT / "tests/fixtures/thermal/calibrated-format1.toml")
    assert package.die_m == pytest.approx((8e-3, 6e-3))
    assert (package.convection_k_per_w, package.ambient_k) == pytest.approx((2.572115, 298.15))
    assert package.die.sheet_w_per_k == pytest.approx(0.065)
    assert package.heat_sink is None
