import json
import math
from dataclasses import replace
from pathlib import Path

import pytest

from manywatt.chip import Die
from manywatt.errors import InputError
from manywatt.mapping import check, pose, read_design, sweep, write_design
from manywatt.mapping.evaluation.die_simulation import DesignSimulator
from tests.mapping.cases import build_congested_design, build_graph, build_mesh, draw_problem

FIXTURE = Path(__file__).parents[1] / "fixtures/design.json"


def recompute_energy(document):
    """In plain Python, from the saved file alone."""
    core, noc, cores = document["chip"]["core"], document["chip"]["noc"], document["cores"]
    nominal_v, mean_v, alpha = core["nominal_voltage"], core["threshold_voltage"], core["alpha"]
    makespan_s, energy_j = max(task["finish_s"] for task in document["tasks"]), 0.0
    for index, core_entry in enumerate(cores):
        voltage, threshold_v = core_entry["voltage"], core_entry["threshold_v"]
        max_speed = ((voltage - threshold_v) ** alpha / voltage) / (
            (nominal_v - mean_v) ** alpha / nominal_v
        )
        speed, scale = min(core_entry["frequency"], max_speed), (voltage / nominal_v) ** 2
        work = sum(task["work_cycles"] for task in document["tasks"] if task["core"] == index)
        busy_s = work / speed / core["nominal_hz"]
        active_s = busy_s + core["idle_ratio"] * (makespan_s - busy_s)
        leakage_factor = math.exp((mean_v - threshold_v) / core["leakage_slope_v"])
        energy_j += core["dynamic_w"] * scale * speed * active_s
        energy_j += core["leakage_w"] * scale * leakage_factor * makespan_s
    task_core = {task["name"]: cores[task["core"]] for task in document["tasks"]}
    for edge in document["edges"]:
        hops = sum(
            abs(task_core[edge["source"]][axis] - task_core[edge["target"]][axis]) for axis in "xyz"
        )
        energy_j += noc["flit_hop_j"] * math.ceil(edge["bytes"] / noc["flit_bytes"]) * hops
    return energy_j


@pytest.mark.parametrize("seed", range(20))
def test_a_saved_design_is_whole_and_its_energy_follows_the_equations(tmp_path, seed):
    design, path, copy_path = sweep(draw_problem(seed)).design(), tmp_path / "a", tmp_path / "b"
    write_design(design, path)
    write_design(read_design(path), copy_path)
    assert path.read_bytes() == copy_path.read_bytes()
    assert check(path).faults == ()
    assert recompute_energy(json.loads(path.read_text())) == pytest.approx(
        design.energy_j, abs=0, rel=1e-9
    )


@pytest.fixture
def edited(tmp_path):
    """Saves a design with contention, lets a function change the JSON, and checks the result."""

    def check_edited(change):
        path = tmp_path / "design.json"
        write_design(build_congested_design(0, 256), path)
        document = json.loads(path.read_text())
        change(document)
        path.write_text(json.dumps(document))
        return check(path)

    return check_edited


def shift_task(task, by_s):
    task.update(start_s=task["start_s"] + by_s, finish_s=task["finish_s"] + by_s)


def find_longest_message(document):
    return max(document["messages"], key=lambda message: len(message["route"]))


def remove_queue_waits(document):
    finish_s = {task["name"]: task["finish_s"] for task in document["tasks"]}
    for message in document["messages"]:
        sent_s = finish_s[document["edges"][message["edge"]]["source"]]
        message["link_start_s"] = [sent_s + 3e-9 * hop for hop in range(len(message["route"]) - 1)]


def use_three_voltages(document):
    for core, voltage in zip(document["cores"], (1.2, 1.3), strict=False):
        core.update(voltage=voltage, frequency=0.5)


def add_detour(document):
    message = find_longest_message(document)
    message["route"][1:1] = message["route"][1::-1]
    message["link_start_s"] += message["link_start_s"][-2:]


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda document: document["cores"][0].update(x=99), "core 0 is not on the mesh"),
        (
            lambda document: document["cores"][1].update(document["cores"][0]),
            "core 1 is at the position of core 0",
        ),
        (lambda document: document["cores"][0].update(voltage=0.6), "not a legal level"),
        (lambda document: document["cores"][0].update(threshold_v=1.5), "cannot run"),
        (lambda document: document["cores"][0].update(threshold_v=0.5), "but takes"),
        (use_three_voltages, "3 voltages, but the chip allows 2"),
        (lambda document: document["tasks"][0].update(core=999), "not listed"),
        (lambda document: shift_task(document["tasks"][0], -1e-6), "before time 0"),
        (
            lambda document: shift_task(document["tasks"][-1], -document["tasks"][-1]["start_s"]),
            "before its input",
        ),
        (
            lambda document: shift_task(document["tasks"][-1], -document["tasks"][-1]["start_s"]),
            "overlap on core",
        ),
        (lambda document: document["messages"].pop(), "its route has 0 links"),
        (add_detour, "links, not"),
        (lambda document: find_longest_message(document)["route"].reverse(), "does not join"),
        (
            lambda document: find_longest_message(document)["link_start_s"].reverse(),
            "before it can have reached it",
        ),
        (remove_queue_waits, "hold one link at once"),
        (
            lambda document: find_longest_message(document).update(arrival_s=0),
            "arrival_s does not follow",
        ),
        (
            lambda document: document.update(energy_j=document["energy_j"] * 0.9999),
            "energy_j is given as",
        ),
        (lambda document: document["energy"].update(idle_j=0), "idle_j is given as"),
        (lambda document: document.update(makespan_s=1e-9), "makespan_s is given as"),
        (lambda document: document.update(deadline_s=1e-9), "meets_deadline should be false"),
        (lambda document: document.update(lower_bound_j=1.0), "above the design's own energy"),
        (lambda document: document["tasks"].pop(), "'59', which is not in tasks"),
        (lambda document: document["tasks"].append(document["tasks"][0]), "2 tasks are named 0"),
        (lambda document: document["messages"].append(document["messages"][0]), "sent twice"),
        (
            lambda document: document["messages"][0]["link_start_s"].append(0),
            "one time for each link",
        ),
        (lambda document: document["cores"][0].update(threshold_v=-50), "no finite energy"),
        (
            lambda document: document["tasks"][0].update(start_s=-1e308, finish_s=1e308),
            "before time 0",
        ),
    ],
)
def test_each_broken_rule_is_found(edited, change, fault):
    assert any(fault in line for line in edited(change).faults)


def test_a_design_from_another_tool_needs_only_what_decides_its_energy(tmp_path):
    document = {
        "format": 1,
        "energy_j": 1.1e-7,
        "energy": {"busy_j": 1e-7, "idle_j": 0, "leakage_j": 1e-8, "network_j": 0},
        "makespan_s": 1e-6,
        "deadline_s": 1e-6,
        "meets_deadline": True,
        "noc": "ideal",
        "cores": [{"x": 3, "y": 7, "z": 0, "voltage": 1.4, "frequency": 1, "threshold_v": 0.45}],
        "tasks": [{"name": "1", "core": 0, "start_s": 0, "finish_s": 1e-6, "work_cycles": 1000}],
        "edges": [],
    }
    (tmp_path / "design.json").write_text(json.dumps(document))
    assert check(tmp_path / "design.json").faults == ()


def test_a_very_leaky_core_is_legal():
    die = Die(build_mesh(1), [-1.5])
    assert check(sweep(pose(build_graph([1000]), die=die)).design()).faults == ()


def test_the_order_of_the_files_lists_does_not_matter(edited):
    def reverse_lists(document):
        document["tasks"].reverse()
        document["edges"].reverse()
        for message in document["messages"]:
            message["edge"] = len(document["edges"]) - 1 - message["edge"]

    assert edited(reverse_lists).valid


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda document: document.update(format=3), "its format is 3"),
        (lambda document: document.pop("tasks"), "tasks is missing"),
        (
            lambda document: document["tasks"][3].update(start_s="soon"),
            r"tasks\[3\].start_s is 'soon'",
        ),
        (lambda document: document.pop("format"), "is not a design"),
        (lambda document: document.update(timing_yield=93), "timing_yield is 93"),
    ],
)
def test_a_malformed_file_is_refused(edited, change, cause):
    with pytest.raises(InputError, match=cause):
        edited(change)


def test_a_design_in_format_1_still_opens():
    design, document = read_design(FIXTURE), json.loads(FIXTURE.read_text())
    assert check(FIXTURE).valid
    assert design.energy_j == pytest.approx(recompute_energy(document), rel=1e-9, abs=0)
    assert (design.graph.task_count, design.noc, design.method) == (10, "contention", "optimize")
    assert design.lower_bound_j == document["lower_bound_j"] > 0
    assert len(design.messages.start_s) == sum(
        len(message["link_start_s"]) for message in document["messages"]
    )


def test_a_design_in_format_2_opens_whole(tmp_path):
    """It has clusters, a profile, sleep, task deadlines, a period, a delay edge and a package."""
    path = FIXTURE.with_name("design-2.json")
    write_design(read_design(path), tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(path.read_text())


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (
            lambda document: document["cores"][0].update(cluster="other"),
            "core 0 is not on the chip",
        ),
        (
            lambda document: document["tasks"][0].update(operating_point=9),
            "has no operating point 9",
        ),
        (lambda document: document["tasks"][1].update(release_s=0.002), "starts before time 0.002"),
        (
            lambda document: document["tasks"][1].update(deadline_s=1e-4),
            "meets_deadline should be false",
        ),
        (
            lambda document: document.update(period_s=1e-4, required_period_s=1e-4),
            "modulo the period",
        ),
        (
            lambda document: document.update(period_s=1e-3, required_period_s=1e-3),
            "before its input",
        ),
        (lambda document: document["chip"].update(base_power_w=1), "base_j is given as"),
        (
            lambda document: [row.update(power_w=9) for row in document["profile"]],
            "busy_j is given as",
        ),
        (
            lambda document: document.update(peak_temperature_k=330),
            "peak_temperature_k is given as 330",
        ),
    ],
)
def test_each_broken_rule_of_format_2_is_found(tmp_path, change, fault):
    document = json.loads(FIXTURE.with_name("design-2.json").read_text())
    change(document)
    (tmp_path / "design.json").write_text(json.dumps(document))
    assert any(fault in line for line in check(tmp_path / "design.json").faults)


def test_a_listed_core_without_a_task_is_off(edited, tmp_path):
    def add_spare_core(document):
        document["chip"]["mesh"]["columns"] = 5
        document["cores"].insert(0, document["cores"][0] | {"x": 4, "frequency": 0.5})
        for task in document["tasks"]:
            task["core"] += 1

    assert edited(add_spare_core).valid
    design, original = read_design(tmp_path / "design.json"), build_congested_design(0, 256)
    assert (design.domains, design.peak_power_w) == (original.domains, original.peak_power_w)
    simulated = DesignSimulator(design).simulate_die(design.threshold_v, design.graph.work_cycles)
    assert simulated[:3] == pytest.approx(
        (original.makespan_s, original.energy_j, 0), rel=1e-9, abs=0
    )


def test_text_that_is_not_unicode_is_not_written(tmp_path):
    design = read_design(FIXTURE)
    design = replace(design, graph=replace(design.graph, notes=("\ud800",)))
    with pytest.raises(InputError, match="is not Unicode"):
        write_design(design, tmp_path / "again.json")


def test_an_invalid_design_is_not_opened_for_use(edited, tmp_path):
    edited(lambda document: find_longest_message(document)["route"].reverse())
    with pytest.raises(InputError, match=r"the design is invalid: .* does not join"):
        read_design(tmp_path / "design.json")
