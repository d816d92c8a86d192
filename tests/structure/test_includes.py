"""Includes point one way between the product's folders."""

import graphlib
import re
import unittest
from pathlib import Path

FRONT_ENDS = {"nmt/cli", "nmt/python", "nmt/server"}
MAY_INCLUDE = {
    "src": {"src"},
    "layers": {"layers", "src"},
    "placement": {"placement", "src"},
    "nmt": {"nmt", "layers", "placement", "src"},
}


def include_graph():
    graph = {}
    for top in MAY_INCLUDE:
        for file in Path(top).rglob("*"):
            if file.suffix in {".h", ".cpp", ".cu", ".cuh"}:
                headers = re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE)
                folders = {str(Path(header).parent) for header in headers} - {str(file.parent)}
                graph.setdefault(str(file.parent), set()).update(folders)
    return graph


def faults(graph):
    found = [
        f"{folder} includes {other}"
        for folder, others in graph.items()
        for other in others
        # The public headers are installed alone, so they include only each other.
        if (other in FRONT_ENDS and (folder, other) != ("nmt/cli", "nmt/server"))
        or folder == "nmt"
        or other.split("/")[0] not in MAY_INCLUDE[folder.split("/")[0]]
    ]
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        found.append(f"a cycle: {' <- '.join(error.args[1])}")
    return found


class IncludesTest(unittest.TestCase):
    def test_the_product_has_no_fault(self):
        self.assertEqual(faults(include_graph()), [])

    def test_each_kind_of_fault_is_found(self):
        for folder, other, fault in [
            ("src/device", "src/ops", "a cycle"),
            ("nmt/model", "nmt/engine", "a cycle"),
            ("nmt/training", "nmt/cli", "nmt/training includes nmt/cli"),
            ("layers", "placement", "layers includes placement"),
            ("nmt", "src/base", "nmt includes src/base"),
        ]:
            graph = include_graph()
            graph[folder].add(other)
            self.assertIn(fault, " ".join(faults(graph)))
