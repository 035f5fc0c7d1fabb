"""HHEd's decision trees, which give states to the contexts that training never saw."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.questions import Question, compile_patterns, split_questions
from wfst_asr.acoustic.tied_list import join_name
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.base.text.htk_strings import split_fields, unquote


class Node(NamedTuple):
    """A question and, for each answer, another node's number or a leaf's macro name."""

    question: Question
    no: int | str
    yes: int | str


class DecisionTree(NamedTuple):
    phone: str
    state: int | None
    """HTK's number of the state, or None if the leaves are whole HMMs."""
    root: int | str
    nodes: dict[int, Node]

    def leaves(self, lefts: Sequence[str], rights: Sequence[str]) -> np.ndarray:
        """(lefts, rights) the name of the leaf for each pair of contexts; an empty context is none."""
        found = np.empty((len(lefts), len(rights)), object)
        pending = [(self.root, np.ones(found.shape, bool))]
        while pending:
            place, reached = pending.pop()
            if isinstance(place, str):
                found[reached] = place
            elif reached.any():
                node = self.nodes[place]
                yes = self._answers(node.question, lefts, rights)
                pending += [(node.no, reached & ~yes), (node.yes, reached & yes)]
        return found

    def _answers(self, question: Question, lefts: Sequence[str], rights: Sequence[str]) -> np.ndarray:
        if question.side == "left":
            return np.array([[left in question.phones] for left in lefts])
        if question.side == "right":
            return np.array([[right in question.phones for right in rights]])
        matcher = compile_patterns(question.to_patterns())
        return np.array(
            [[bool(matcher.fullmatch(join_name(a, self.phone, b))) for b in rights] for a in lefts]
        )


def read_trees(path: StrPath) -> list[DecisionTree]:
    """The trees of a file that HHEd's `ST` command wrote."""
    questions, others = split_questions(path)
    trees: list[DecisionTree] = []
    lines, number = iter(others), 0
    try:
        for number, line in lines:
            header = re.fullmatch(r"(\S+?)(?:\[(-?\d{1,5})\])?", line)
            if not header:
                raise InputError("expected a question, or the start of a tree such as aa[2]")
            state = int(header[2]) if header[2] and int(header[2]) > 0 else None
            nodes: dict[int, Node] = {}
            number, line = next(lines, (number, ""))
            root: int | str = 0
            if line == "{":
                while (entry := next(lines, (number, "")))[1] != "}":
                    number, line = entry
                    _add_node(nodes, line, questions)
                branches = sorted(b for node in nodes.values() for b in node[1:] if isinstance(b, int))
                if sorted([0, *branches]) != sorted(nodes):
                    raise InputError("the nodes of this tree don't form a tree")
            elif len(names := split_fields(line)) == 1:
                root = names[0]
            else:
                raise InputError("expected { or the name of a leaf")
            trees.append(DecisionTree(unquote(header[1]), state, root, nodes))
    except InputError as error:
        raise InputError(error.cause, path, number) from None
    if not trees:
        raise InputError("there are no trees", path)
    return trees


def _add_node(nodes: dict[int, Node], line: str, questions: dict[str, Question]) -> None:
    fields = split_fields(line)
    # A quoted number names a leaf.
    written = line.split()
    if len(fields) != 4 or not re.fullmatch(r"-?\d{1,9}", fields[0]) or int(fields[0]) in nodes:
        raise InputError("expected a new node's number, its question and two branches, or else }")
    if fields[1] not in questions:
        raise InputError(f"the question {fields[1]} is not defined")
    pairs = zip(fields[2:], written[-2:], strict=True)
    no, yes = (int(field) if re.fullmatch(r"-?\d{1,9}", text) else field for field, text in pairs)
    nodes[int(fields[0])] = Node(questions[fields[1]], no, yes)
