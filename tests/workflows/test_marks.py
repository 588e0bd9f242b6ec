"""Marking a script's lines changes neither what it does nor where its lines are."""

import ast

from hypothesis import given
from hypothesis import strategies as st

from cadre.workflows.marks import PRIVATE
from cadre.workflows.script import Script

STATEMENTS = [
    "x = 'é😀'; log(x)",
    'text = """\nwhile True:\n    agent("not code")\n"""',
    "for a in[1,2],(3,):log(a)",
    "while(n:=next(m,0)):\n\tawait agent(\n\t\tn,\n\t)",
    "y = [run(z) for z in glob('*')if z]",
    "def f(log=log(1)):\n    return(yield)",
    "if x:return[1]",
    "return 1, *rest",
    "f'{read(\"é\")!r:>{n}}'",
    "agent",
    "await log(await pipeline(xs,lambda*a:a,lambda v,item=1:v))",
    "await parallel(agent(p) for p in\\\n    ps)  # agent(1)",
    "\f\nlog(1) if x else log(2)",
]


class Unmark(ast.NodeTransformer):
    def visit_Call(self, node):
        node = self.generic_visit(node)
        if getattr(node.func, "id", "").startswith(PRIVATE):
            assert node.args[0].value == node.lineno
            return node.args[1]
        return node


@given(st.lists(st.sampled_from(STATEMENTS), min_size=1), st.sampled_from(["\n", "\r\n"]))
def test_taking_the_marks_out_gives_the_script_back(statements, line_end):
    text = "\n".join(statements)
    marked = Script("test", "\ufeff" + text.replace("\n", line_end)).marked()

    assert ast.dump(Unmark().visit(ast.parse(marked))) == ast.dump(ast.parse(text))
    assert marked.count("\n") == text.count("\n")
