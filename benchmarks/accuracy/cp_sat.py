"""Run a CP-SAT model of a mapping problem. Needs `ortools`.

The limit is CPU time over all of CP-SAT's workers, so that a busy machine does not weaken the
reference.
"""

import time
from concurrent.futures import ThreadPoolExecutor, wait

lazy from ortools.sat.python import cp_model

from manywatt.mapping import evaluate_solution

CPU_LIMIT_S = 60
WORKER_COUNT = 8


def solve_model(schedule):
    """The energy of CP-SAT's design by Manywatt's evaluator, and CP-SAT's own status and bound.

    `schedule` has `problem`, `extract_solution`, and a `model` that minimises picojoules.
    """
    solver = cp_model.CpSolver()
    solver.parameters.num_workers = WORKER_COUNT
    start_s = time.process_time()
    with ThreadPoolExecutor(1) as pool:
        search = pool.submit(solver.solve, schedule.model)
        while wait([search], timeout=0.25).not_done:
            if time.process_time() - start_s >= CPU_LIMIT_S:
                solver.stop_search()
    result = {"status": solver.status_name(search.result()), "cpu_s": time.process_time() - start_s}
    if result["status"] not in ("OPTIMAL", "FEASIBLE"):
        return result
    evaluation = evaluate_solution(schedule.problem, schedule.extract_solution(solver))
    assert evaluation.rank.is_feasible
    return result | {"energy_j": evaluation.energy_j, "bound_j": solver.best_objective_bound / 1e12}
