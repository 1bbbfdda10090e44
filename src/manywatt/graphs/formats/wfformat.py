"""WfFormat, the JSON of WfCommons: versions 1.5 and 1.6, and the flat layout of 1.0 to 1.4."""

from pydantic import AliasChoices, Field

from manywatt.graphs.formats.graph_file import GraphFile
from manywatt.graphs.formats.json_schema import Amount, Items, JsonValue, Record
from manywatt.graphs.formats.raw_graph import UNKNOWN_SIZE, RawGraph
from manywatt.graphs.formats.values import ContentError
from manywatt.graphs.formats.workflow import Workflow
from manywatt.graphs.options import ReadOptions


class _SpecifiedTask(Record):
    id: str
    parents: list[str]
    children: tuple[str, ...] = ()
    input_files: tuple[str, ...] = ()
    output_files: tuple[str, ...] = ()


class _File(Record):
    id: str
    size_in_bytes: Amount


class _ExecutedTask(Record):
    id: str
    runtime_in_seconds: Amount


class _FlatFile(Record):
    name: str
    path: str = ""
    link: str = ""
    size: Amount = Field(validation_alias=AliasChoices("sizeInBytes", "size"))


class _FlatTask(Record):
    name: str
    id: str | None = None
    runtime: Amount = Field(validation_alias=AliasChoices("runtimeInSeconds", "runtime"))
    parents: tuple[str, ...] = ()
    children: tuple[str, ...] = ()
    files: Items[_FlatFile] = Field(default_factory=list)


def read_wfformat(file: GraphFile, options: ReadOptions) -> RawGraph:
    workflow = file.json.get_member("workflow")
    if tasks := workflow.members.get("tasks") or workflow.members.get("jobs"):
        flat = _convert_flat_layout(list(tasks.iterate_rows(_FlatTask)))
        return flat.build_raw_graph(options, infers_parents=True)
    specification, execution = (
        workflow.get_member("specification"),
        workflow.members.get("execution"),
    )
    if execution is None and options.profile is None:
        raise ContentError("execution is missing. Give the tasks' times there or in a `profile`.")
    return _convert_current_layout(specification, execution).build_raw_graph(options)


def _convert_current_layout(specification: JsonValue, execution: JsonValue | None) -> Workflow:
    executed = execution.get_member("tasks").iterate_rows(_ExecutedTask) if execution else ()
    runtimes = {task.id: task.runtime_in_seconds for task in executed}
    workflow = Workflow()
    for job, task in enumerate(specification.get_member("tasks").iterate_rows(_SpecifiedTask)):
        if execution and task.id not in runtimes:
            raise ContentError(f"task {task.id} has no run time under 'execution'.")
        workflow.add_job(task.id, runtimes.get(task.id))
        workflow.add_neighbours(task.id, task.parents, task.children)
        for name in task.input_files:
            workflow.inputs.add_use(job, name, UNKNOWN_SIZE)
        for name in task.output_files:
            workflow.outputs.add_use(job, name, UNKNOWN_SIZE)
    if files := specification.members.get("files"):
        workflow.outputs.set_sizes((row.id, row.size_in_bytes) for row in files.iterate_rows(_File))
    return workflow


def _convert_flat_layout(tasks: list[_FlatTask]) -> Workflow:
    """Convert `tasks` as WfFormat's migration tool does.

    A file is identified by its path and name, and has the size of its first occurrence.
    """
    migrated_ids = [_get_migrated_id(task, index) for index, task in enumerate(tasks)]
    names = [task.name for task in tasks]
    names = names if len(set(names)) == len(names) else migrated_ids
    # A reference is a task's name, its id or its migrated id.
    aliases = {task.id: name for task, name in zip(tasks, names, strict=True)}
    aliases |= zip(migrated_ids, names, strict=True)
    aliases |= {task.name: name for task, name in zip(tasks[::-1], names[::-1], strict=True)}
    workflow, sizes = Workflow(), dict[str, float]()
    for job, (task, name) in enumerate(zip(tasks, names, strict=True)):
        workflow.add_job(name, task.runtime)
        parents, children = (
            [aliases.get(reference, reference) for reference in references]
            for references in (task.parents, task.children)
        )
        workflow.add_neighbours(name, parents, children)
        for file in task.files:
            uses = workflow.inputs if file.link.lower() == "input" else workflow.outputs
            path = file.path + file.name
            uses.add_use(job, path, sizes.setdefault(path, file.size))
    return workflow


def _get_migrated_id(task: _FlatTask, index: int) -> str:
    if task.id is None:
        return f"{task.name}_{index}"
    return task.name if task.id in task.name else f"{task.name}_{task.id}"
