"""Runs the cells that it is given in a real kernel, and prints what each showed, as JSON."""

import json
import sys

import nbclient
import nbformat

kernel, *cells = sys.argv[1:]
notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
nbclient.NotebookClient(notebook, kernel_name=kernel, allow_errors=True).execute()


def shown(output):
    data = output.get("data", {})
    picture = "<picture>" if "image/png" in data else ""
    return output.get("text") or output.get("evalue") or picture or data["text/plain"]


words = [" ".join(map(shown, cell.outputs)).split() for cell in notebook.cells]
print(json.dumps([" ".join(cell) for cell in words]))
