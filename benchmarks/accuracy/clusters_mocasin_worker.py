"""Run one of mocasin's mappers on its own simulator. This file runs in mocasin's interpreter.

MOCASIN_PYTHON clusters_mocasin_worker.py MAPPER < PROBLEM.json > RESULT.json

`benchmarks.accuracy.clusters_mocasin` writes the problem, and scores every simulated mapping.
"""

import json
import sys
import time
from dataclasses import replace
from functools import partial

from mocasin.common.graph import DataflowChannel, DataflowGraph, DataflowProcess
from mocasin.common.platform import FrequencyDomain, Platform, ProcessorPowerModel
from mocasin.common.trace import ComputeSegment, DataflowTrace, ReadTokenSegment, WriteTokenSegment
from mocasin.mapper.genetic import GeneticMapper
from mocasin.mapper.simulated_annealing import SimulatedAnnealingMapper
from mocasin.mapper.tabu_search import TabuSearchMapper
from mocasin.mapper.utils import SimulationManager
from mocasin.platforms.platformDesigner import PlatformDesigner, cluster
from mocasin.representations import SimpleVectorRepresentation

CLOCK_HZ = 1e9
"""Of every core. The durations at the operating points become cycles of this clock."""
LATENESS_PENALTY = 2

# The defaults, but for the genetic mapper's: 10 individuals and 5 generations are too few.
MAPPERS = {
    "genetic": partial(
        GeneticMapper, objectives=["exec_time", "energy"], pop_size=20, num_gens=20, radius=5
    ),
    "tabu": TabuSearchMapper,
    "annealing": SimulatedAnnealingMapper,
}


class TaskTrace(DataflowTrace):
    """Each task reads a token from each input, computes, and writes a token to each output."""

    def __init__(self, graph, durations_s):
        self.graph, self.durations_s = graph, durations_s

    def get_trace(self, process):
        task = self.graph.find_process(process)
        yield from (ReadTokenSegment(channel.name, 1) for channel in task.incoming_channels)
        durations_s = enumerate(self.durations_s[int(process)])
        yield ComputeSegment({f"type{index}": round(s * CLOCK_HZ) for index, s in durations_s})
        yield from (WriteTokenSegment(channel.name, 1) for channel in task.outgoing_channels)


class RecordingManager(SimulationManager):
    """Records each simulated mapping. With `deadline_s`, a mapper minimises energy under it."""

    def __init__(self, platform, deadline_s):
        super().__init__(platform)
        self.deadline_s, self.makespan_s = deadline_s, {}

    def add_mapping_result(self, graph, mapping, result):
        super().add_mapping_result(graph, mapping, result)
        self.makespan_s[tuple(map(int, mapping))] = result.exec_time / 1e12

    def simulate(self, *arguments):
        results = super().simulate(*arguments)
        return [*map(self.replace_objective, results)] if self.deadline_s else results

    def replace_objective(self, result):
        excess = max(result.exec_time / 1e12 / self.deadline_s - 1, 0)
        energy_pj = result.static_energy + result.dynamic_energy
        return replace(result, exec_time=energy_pj * (1 + LATENESS_PENALTY * excess))


def build_graph(problem):
    """mocasin orders tasks and cores by name, so names are indices with leading zeros."""
    graph = DataflowGraph("graph")
    tasks = [DataflowProcess(f"{task:04}") for task in range(len(problem["durations_s"]))]
    for task in tasks:
        graph.add_process(task)
    for index, (source, target, byte_count) in enumerate(problem["edges"]):
        channel = DataflowChannel(f"edge{index}", int(byte_count))
        tasks[source].connect_to_outgoing_channel(channel)
        tasks[target].connect_to_incomming_channel(channel)
        graph.add_channel(channel)
    return graph


def build_platform(problem):
    """FIFO cores without context switches, on one memory that is too fast to delay a task."""
    platform = Platform("chip")
    designer = PlatformDesigner(platform)
    designer.setSchedulingPolicy("FIFO", 0)
    chip, clock = cluster("chip", designer), FrequencyDomain("clock", CLOCK_HZ)
    memory = chip.addStorage("memory", 0, 0, 2**14, 2**14, CLOCK_HZ)
    for core, index in enumerate(problem["core_cluster"]):
        idle_w, busy_w = problem["idle_w"][index], problem["busy_w"][index]
        power = ProcessorPowerModel(f"power{core}", idle_w, busy_w - idle_w)
        processor = chip.addPeToCluster(f"core{core:04}", f"type{index}", clock, power, 0, 0)
        designer.connectComponents(processor, memory)
    designer.generatePrimitivesForStorage(memory)
    return platform


def run_mapper(name, problem):
    """As shipped, annealing minimises the makespan like tabu search; here it minimises energy."""
    graph, platform = build_graph(problem), build_platform(problem)
    mapper, deadline_s = MAPPERS[name](platform), problem["deadline_s"]
    manager = RecordingManager(platform, deadline_s if name == "annealing" else None)
    mapper._simulation_manager = manager
    trace, start_s = TaskTrace(graph, problem["durations_s"]), time.process_time()
    mapper.generate_mapping(graph, trace, SimpleVectorRepresentation(graph, platform))
    return {
        "cpu_s": time.process_time() - start_s,
        "task_cores": [*manager.makespan_s],
        "makespan_s": [*manager.makespan_s.values()],
    }


if __name__ == "__main__":
    json.dump(run_mapper(sys.argv[1], json.load(sys.stdin)), sys.stdout)
