"""Pegasus DAX 2 and 3, with the run times and file sizes of its workflow generator."""

from manywatt.graphs.formats.graph_file import GraphFile
from manywatt.graphs.formats.raw_graph import UNKNOWN_SIZE, RawGraph
from manywatt.graphs.formats.values import ContentError, parse_amount
from manywatt.graphs.formats.workflow import Workflow
from manywatt.graphs.formats.xml_stream import (
    TEXT_KEY,
    Attributes,
    iterate_elements,
    refuse_missing_attribute,
)
from manywatt.graphs.options import ReadOptions

_JOB_TAGS = ("job", "dax", "dag")
_CATALOG_TAGS = ("executable", "transformation")


def read_dax(file: GraphFile, options: ReadOptions) -> RawGraph:
    elements = iterate_elements(file.text, ["profile"])
    if (root := next(elements)[0]) != "adag":
        raise ContentError(f"a DAX file starts with <adag>, not <{root}>.")
    workflow, in_job, child = Workflow(), False, ""
    for tag, attributes in elements:
        try:
            if tag == "uses" and in_job:
                _add_file_use(workflow, attributes)
            elif tag == "parent":
                workflow.add_dependency(attributes["ref"], child)
            elif tag == "child":
                in_job, child = False, attributes["ref"]
            elif tag in _JOB_TAGS:
                in_job = True
                workflow.add_job(attributes["id"], attributes.get("runtime") or None)
            elif tag == "profile" and in_job and attributes.get("key") == "runtime":
                workflow.runtimes[-1] = workflow.runtimes[-1] or attributes[TEXT_KEY]
            elif tag in _CATALOG_TAGS:
                in_job = False
        except KeyError as error:
            refuse_missing_attribute(tag, attributes, error.args[0])
    return workflow.build_raw_graph(options, infers_parents=not workflow.parents)


def _add_file_use(workflow: Workflow, attributes: Attributes) -> None:
    name, size = attributes.get("file") or attributes["name"], UNKNOWN_SIZE
    if "size" in attributes:
        size = parse_amount(attributes["size"], f"the size of {name} in job {workflow.names[-1]}")
    link = attributes.get("link", "").lower()
    if link in ("input", "inout"):
        workflow.inputs.add_use(len(workflow.names) - 1, name, size)
    if link in ("output", "inout"):
        workflow.outputs.add_use(len(workflow.names) - 1, name, size)
