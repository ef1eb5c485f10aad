"""Cells, in IPython or in a Jupyter kernel. `# ALLOC` marks a line within its cell."""

import IPython
import nbclient
import nbformat

from corpus import LEAKS, leak, run

START = f"""import torch
LEAKS = {LEAKS}
model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh())
optimizer = torch.optim.SGD(model.parameters(), 0.01)
def descend(loss):
    optimizer.zero_grad(); loss.backward(); optimizer.step()
"""


def in_ipython(*cells):
    for cell in (START, *cells):
        IPython.InteractiveShell.instance().run_cell(cell, store_history=True).raise_error()


def in_kernel(*cells):
    notebook = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_code_cell(cell) for cell in (START, *cells)]
    )
    nbclient.NotebookClient(
        notebook, kernel_name="python3", extra_arguments=["--transport=ipc"]
    ).execute()


@leak("outputs", "held")
def training_cell():
    in_kernel("""outputs = []
for _ in range(1500):
    out = model(torch.randn(16, 64))  # ALLOC
    descend(out.mean())
    if LEAKS: outputs.append(out.detach())
""")


@leak("Out", "cell_outputs")
def cells_that_end_in_a_tensor():
    cell = """for _ in range(10): descend(model(torch.randn(8, 64)).mean())
torch.zeros(200, 200)  # ALLOC"""
    in_ipython(*[cell if LEAKS else cell.partition("  #")[0] + ";"] * 100)


@leak("losses", "retained_history")
def function_from_an_earlier_cell():
    in_ipython(
        """def evaluate():
    return model(torch.randn(32, 64)).square().mean()  # ALLOC
""",
        "losses = []",
        "for _ in range(500): losses.append(evaluate() if LEAKS else evaluate().item())",
    )


run(globals())
