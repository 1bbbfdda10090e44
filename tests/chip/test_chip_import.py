import fdt
import pytest

from manywatt.chip import ImportOptions, import_chip, read_chip
from manywatt.errors import InputError
from manywatt.graphs import read_graph
from manywatt.mapping import create_solution, evaluate_solution, pose

BIG_LITTLE = """
model = "Test board";
cpus {
  cpu@0 { compatible = "arm,cortex-a53"; operating-points-v2 = <1>; capacity-dmips-mhz = <512>;
          dynamic-power-coefficient = <100>; cpu-idle-states = <4 3>; };
  cpu@1 { compatible = "arm,cortex-a53"; operating-points-v2 = <1>; capacity-dmips-mhz = <512>; };
  cpu@2 { compatible = "arm,cortex-a53"; status = "fail"; };
  cpu@100 { compatible = "arm,cortex-a72"; operating-points-v2 = <2>;
            capacity-dmips-mhz = <1024>; };
  nap { phandle = <3>; entry-latency-us = <120>; exit-latency-us = <250>;
        min-residency-us = <900>; };
  off { phandle = <4>; min-residency-us = <2000>; };
};
little { phandle = <1>; opp-shared;
  b { opp-hz = <0 1000000000>; opp-microvolt = <1000000 900000 1100000>; };
  a { opp-hz = <0 400000000>; opp-microvolt = <800000>; clock-latency-ns = <40000>; };
  c { opp-hz = <0 1200000000>; opp-microvolt = <1100000>; status = "disabled"; };
  d { opp-hz = <0 1400000000>; opp-microvolt = <1200000>; turbo-mode; };
};
big { phandle = <2>; opp-shared;
  a { opp-hz = <1 705032704>; opp-microvolt-L0 = <1200000>; opp-microvolt-L1 = <1150000>;
      opp-microwatt = <1500000 500000>; };
};
"""
FREQBENCH = """CPU,Frequency (kHz),CoreMarks (iter/s),CoreMarks/MHz,Power (mW),Energy (J),Time (s)
1,500000,1500,3,40,1,1
1,1000000,3000,3,100,1,1
4,800000,2400,3,150,1,1
4,1000000,6000,6,300,1,1
4,2000000,12000,6,900,1,1
"""


def write_tree(directory, body):
    lines = body.replace(";", ";\n").replace("{", "{\n")
    path = directory / "fdt"
    path.write_bytes(fdt.parse_dts(f"/dts-v1/;\n/ {{\n{lines}\n}};").to_dtb(version=17))
    return path


def import_text(directory, text, name="table.csv", **options):
    (directory / name).write_text(text)
    return import_chip(directory / name, ImportOptions(**options))


def list_points(cluster):
    return [(p.frequency_hz, p.voltage_v, p.busy_w, p.idle_w) for p in cluster.operating_points]


def test_device_tree_gives_points_capacities_power_and_sleep(tmp_path):
    chip = import_chip(write_tree(tmp_path, BIG_LITTLE), ImportOptions(idle_ratio=0.25))
    little, big = chip.clusters
    assert (little.name, little.core_count, little.performance) == ("cortex-a53", 2, 1)
    assert (big.name, big.core_count, big.performance) == ("cortex-a72", 1, 2)
    assert list_points(little) == [(4e8, 0.8, 0.0256, 0.0064), (1e9, 1.0, 0.1, 0.025)]
    assert list_points(big) == [(5e9, 1.2, 2.0, 0.5)]
    assert (little.switch_s, little.sleep.transition_s, big.sleep) == (4e-5, 9e-4, None)
    assert little.sleep.transition_j == 0.0064 * 9e-4
    limits = " ".join(chip.limits)
    assert all(text in limits for text in ("1400 MHz", "speed bin", "leakage for cortex-a53:"))


def test_unshared_table_gives_each_cpu_its_own_cluster(tmp_path):
    chip = import_chip(write_tree(tmp_path, BIG_LITTLE.replace("opp-shared;", "")))
    assert [cluster.name for cluster in chip.clusters] == ["cpu0", "cpu1", "cortex-a72"]
    assert chip.clusters[1].core_type == "cortex-a53"


def test_version_1_table_on_the_first_cpu_covers_its_siblings(tmp_path):
    path = write_tree(
        tmp_path,
        'cpus { cpu@0 { compatible = "arm,a9"; operating-points = <1000000 1100000 500000 900000>;'
        'clock-latency = <61036>; }; cpu@1 { compatible = "arm,a9"; }; };',
    )
    chip = import_chip(path)
    [cluster] = chip.clusters
    assert (cluster.core_count, cluster.switch_s) == (2, 61036e-9)
    assert list_points(cluster) == [(5e8, 0.9, None, 0), (1e9, 1.1, None, 0)]
    assert any("lacks the power of a9" in limit for limit in chip.limits)
    [cluster] = import_chip(path, ImportOptions(power_coefficient=[200])).clusters
    assert [point.busy_w for point in cluster.operating_points] == [0.081, 0.242]


def test_number_with_printable_bytes_is_not_read_as_text(tmp_path):
    path = write_tree(tmp_path, "cpus { cpu@0 { clock-frequency = <0x41424300>; }; };")
    assert import_chip(path).clusters[0].operating_points[0].frequency_hz == 0x41424300


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("memory { };", "describes no CPU"),
        ("cpus { cpu@0 { operating-points-v2 = <9>; }; };", "node /cpus/cpu@0: operating-points"),
        ("cpus { cpu@0 { operating-points = <1 2 3>; }; };", "must hold pairs"),
    ],
)
def test_inconsistent_tree_is_refused(tmp_path, body, cause):
    with pytest.raises(InputError, match=cause):
        import_chip(write_tree(tmp_path, body))


def test_truncated_tree_is_refused(tmp_path):
    path = write_tree(tmp_path, BIG_LITTLE)
    data = path.read_bytes()
    for length in range(4, len(data), 37):
        path.write_bytes(data[:length])
        with pytest.raises(InputError, match="damaged"):
            import_chip(path)


def test_freqbench_table_with_voltages(tmp_path):
    (tmp_path / "volts.txt").write_text("1.500000=600000 4.800000=650000\n4.2000000=900000")
    chip = import_text(
        tmp_path, FREQBENCH.replace("\n4,", "\n4.0,"), voltages=tmp_path / "volts.txt", cores=[2]
    )
    little, big = chip.clusters
    assert (little.core_count, big.core_count, big.performance) == (4, 2, 2)
    assert list_points(little) == [(5e8, 0.6, 0.04, 0), (1e9, None, 0.1, 0)]
    # The first point ran at half the speed that its clock implies.
    assert list_points(big) == [(4e8, 0.65, 0.15, 0), (1e9, None, 0.3, 0), (2e9, 0.9, 0.9, 0)]


def test_import_command_names_the_missing_core_count(tmp_path, cli):
    (tmp_path / "results.csv").write_text(FREQBENCH)
    out = tmp_path / "chip.toml"
    limits = cli("chip", "import", tmp_path / "results.csv", "--out", out, "--json").json["limits"]
    assert any("lacks the core count of cpu4" in limit for limit in limits)
    assert read_chip(out) == import_chip(tmp_path / "results.csv")
    assert read_chip(out).core_count == 5


@pytest.mark.parametrize(
    ("text", "units"),
    [
        ("cluster,frequency_hz,busy_w,idle_w\na,1e9,0.5,0.1\na,2e8,0.25,\n", []),
        ("Board 2\n\nCluster;Freq (MHz);Power [mW];Idle mW\na;200;250;\na;1000;500;100\n", []),
        ("cluster,frequency,power,idle\n,GHz,W,W\na,0.2,0.25,\na,1,0.5,0.1\n", []),
        ("cluster,frequency,power,idle\na,200,250,\nA,1000,500,100\n", ["MHz", "mW"]),
    ],
)
def test_plain_table_in_any_stated_unit(tmp_path, text, units):
    [cluster] = import_text(tmp_path, text, units=units).clusters
    assert list_points(cluster) == [(2e8, None, 0.25, 0), (1e9, None, 0.5, 0.1)]


@pytest.mark.parametrize(
    "text",
    [
        "model,workload,freq,speed,power,voltage\n"
        "a,idle,200000,1,40000,900000\na,zip,200000,0.5,140000,900000\n",
        "model,freq,workload,power,speed\na,200,idle,0.04,1\na,200,zip,0.1,2\n",
    ],
)
def test_partsim_power_of_a_cluster_is_split_among_its_cores(tmp_path, text):
    [cluster] = import_text(tmp_path, text, cores=[4]).clusters
    [point] = cluster.operating_points
    assert (point.frequency_hz, point.busy_w, point.idle_w) == (2e8, 0.11, 0.01)
    assert cluster.off_w == 0.01


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("cluster,frequency,power_w\na,1,1", {}, "frequency states no unit"),
        ("cluster,mhz,power_w\na,1,1", {}, "no column 'frequency_hz'"),
        ("frequency_hz,cpu_power_w\n1,1", {}, "no column 'power_w'"),
        ("kind,frequency_hz,power_w\na,1,1\nb,2,1", {}, "none named 'cluster'"),
        ("frequency_hz,power_w\n1,1\n1,2", {}, "line 3: repeats"),
        ("frequency_hz,power_w\n1,1\n2,", {}, "line 3: power_w is empty"),
        ("frequency_hz,power_w\n1,0\n2,1", {}, "line 2: the power is 0"),
        ("frequency_hz,power_w\n1,1\n2,-1", {}, "line 3: power_w is not from 0"),
        ("frequency_hz,power_w,idle_w\n1,1,2", {}, "line 2: idle power is above"),
        ("frequency_hz,power_w,cores\n1,1,2\n2,1,4", {}, "line 2: a cluster's core count"),
        ("frequency_hz,power_w,workload\n1,1,a", {"workload": "b"}, "no workload b. It has a"),
        (FREQBENCH, {"cores": [1, 2, 3]}, r"an entry for each cluster \(cpu0, cpu4\)"),
        (FREQBENCH, {"power_coefficient": [1, 2]}, "needs voltages"),
    ],
)
def test_inconsistent_table_is_refused(tmp_path, text, options, cause):
    with pytest.raises(InputError, match=cause):
        import_text(tmp_path, text, **options)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1.500000=0.6", "not of the form"),
        ("1.500000=600", "in microvolts"),
        ("1.500000=600000\n9.500000=600000", "line 2.* names no CPU"),
        ("1.500000=600000 0.500000=700000", "contradicts"),
        ("1.500=600000", "none of its frequencies"),
    ],
)
def test_inconsistent_voltage_list_is_refused(tmp_path, text, cause):
    (tmp_path / "volts.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        import_text(tmp_path, FREQBENCH, voltages=tmp_path / "volts.txt")


def test_tgff_processors_run_their_own_graph(tmp_path):
    tables = "".join(
        f"@PROC {index} {{\n# price idle_power\n33 {idle_w}\n#---\n"
        f"# type version valid task_time task_power\n0 0 1 {time_s} {power_w}\n}}\n"
        for index, (idle_w, time_s, power_w) in enumerate([(0.1, 0.004, 1), (0.5, 0.001, 8)])
    )
    chip = import_text(tmp_path, "@TASK_GRAPH 0 {\nTASK a TYPE 0\n}\n" + tables, "app.tgff")
    assert [cluster.operating_points[0].idle_w for cluster in chip.clusters] == [0.1, 0.5]
    problem = pose(read_graph(tmp_path / "app.tgff"), chip=chip, deadline_s=1)
    result = evaluate_solution(problem, create_solution([1], [1]))
    assert (result.makespan_s, result.energy_j) == (0.001, 0.008)


@pytest.mark.parametrize(
    ("name", "core_counts", "point_count"),
    [
        ("gs101", [4, 2, 1], 43),
        ("sdm660", [4, 1], 13),
        ("sdm845", [4, 1], 42),
        ("sm8150", [4, 3, 1], 55),
        ("sm8250", [4, 3, 1], 55),
        ("t8103", [4, 1], 20),
    ],
)
def test_freqbench_reference_files(reference_data, name, core_counts, point_count):
    chip = import_chip(reference_data / f"platforms/freqbench/{name}.csv")
    points = [*cluster.operating_points for cluster in chip.clusters]
    assert [cluster.core_count for cluster in chip.clusters] == core_counts
    assert len(points) == point_count
    assert {point.busy_w is None for point in points} == {name == "t8103"}


@pytest.mark.parametrize(
    ("preset", "path", "options"),
    [
        ("odroid-xu3", "odroid-xu3/odroid_tb.csv", {"cores": [4], "workload": "gzip-5"}),
        ("snapdragon-865", "freqbench/sm8250.csv", {}),
    ],
)
def test_preset_matches_its_source(reference_data, preset, path, options):
    imported = import_chip(reference_data / "platforms" / path, ImportOptions(**options))
    for cluster, source in zip(read_chip(preset).clusters, imported.clusters, strict=True):
        expected = {point.frequency_hz: point for point in source.operating_points}
        assert cluster.core_count == source.core_count
        assert cluster.performance == pytest.approx(source.performance, rel=0.005)
        for point in cluster.operating_points:
            match = expected[point.frequency_hz]
            powers_w = point.busy_w, point.idle_w
            assert powers_w == pytest.approx((match.busy_w, match.idle_w), rel=0.005)
