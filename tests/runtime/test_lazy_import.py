"""Tests the deferred import of torch's compiler in a new process."""

import subprocess
import sys

PROGRAM = """
import sys
import torch
from fairseq_reorder.runtime.lazy_import import defer_dynamo_import

defer_dynamo_import()
weight = torch.ones((), requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.5)
weight.backward()
optimizer.step()
optimizer.zero_grad()
print(weight.item(), "torch._dynamo.eval_frame" in sys.modules)
negate = torch.compile(torch.neg, backend="eager")
print(negate(weight).item(), "torch._dynamo.eval_frame" in sys.modules)
"""


def test_only_compilation_imports_dynamo():
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True)
    assert output == "0.5 False\n-0.5 True\n"
