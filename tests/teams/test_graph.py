"""Whatever members do to the tasks, the graph stays sound."""

import re
from itertools import pairwise
from typing import get_args

from hypothesis import given
from hypothesis import strategies as st

from cadre.agent.header import Header
from cadre.errors import Code, Refusal
from cadre.teams.actions import Action, Actions, NewTask, TaskChange
from cadre.teams.graph import Graph
from cadre.teams.roster import Actor

IDS = [f"task-{number}" for number in range(5)]
HEADER = Header("root/", "Root", "read-only")

ids = st.sampled_from(IDS)
names = st.sampled_from(["lead", "lead", "ana", "ben"])
actions = st.sampled_from([*get_args(Action), "edit", "edit", "edit"])
moves = st.tuples(names, actions, ids, st.lists(ids, max_size=2).map(tuple))


def waits_for(tasks, starts):
    reached = set(starts)
    for _ in IDS:
        reached |= {blocker for id in reached for blocker in tasks[id].terms.blocked_by}
    return reached


@given(st.lists(moves, min_size=20, max_size=60))
def test_the_graph_stays_acyclic_and_only_real_cycles_are_refused(moves):
    tasks = {}
    for name, action, id, blockers in moves:
        graph = Graph("root", tasks, {})
        act = Actions(graph, Actor(name, HEADER, "call"), tuple)
        try:
            if id in tasks:
                fields = {"blocked_by": blockers} if action == "edit" else {"owner": name}
                task = act.update(TaskChange(id, tasks[id].revision, action, **fields))
            else:
                task = act.create(id, NewTask("A task", blocked_by=blockers))
        except Refusal as refusal:
            if refusal.code == Code.DEPENDENCY_CYCLE:
                assert id in waits_for(tasks, blockers)
                cycle = re.findall(r"task-\d", refusal.message)
                assert cycle[0] == cycle[-1] == id and cycle[1] in blockers
                assert all(b in tasks[a].terms.blocked_by for a, b in pairwise(cycle[1:]))
            continue

        if id in tasks and action in ("claim", "complete"):
            assert all(tasks[b].status == "completed" for b in task.terms.blocked_by)
        tasks = {key: t for key, t in (tasks | {id: task}).items() if t.status != "deleted"}
        for task in tasks.values():
            assert task.id not in waits_for(tasks, task.terms.blocked_by)
            assert task.owner or task.status != "in_progress"
