"""Writing the page of a design."""

from benchmarks.harness import Case, Table
from manywatt.graphs import layrpred
from manywatt.mapping import map_graph, pose
from manywatt.report.mapping import write_design_report

TASK_COUNTS = (1_600, 16_000)


def generate_cases(directory):
    for task_count in TASK_COUNTS:
        result = map_graph(pose(layrpred(task_count, 3, layers=20, seed=0)), method="sweep")
        yield Case(
            "Design page",
            f"{task_count:,} tasks",
            call=lambda result=result, path=directory / f"{task_count}.html": write_design_report(
                result, path
            ),
        )


def compare_peers(directory):
    rows = [
        (f"{task_count:,}", (directory / f"{task_count}.html").stat().st_size / 1e6)
        for task_count in TASK_COUNTS
    ]
    yield Table("Size of a design's page", ["Tasks", "MB"], rows)
