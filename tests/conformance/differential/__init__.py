"""The parts of `random_graphs.py`, in the order that a seed goes through them.

| module | its job |
|---|---|
| `graph` | a graph as plain data, as text and as an ONNX model |
| `schemas` | each operator's inputs, outputs and attributes |
| `numbers` | arrays of ordinary and awkward values |
| `builder` | grows a graph by one valid node at a time |
| `draws` | a seed's graph; each operator's inputs and attributes |
| `exclusions` | the nodes that have no one right result, and why |
| `oracle` | what ONNX Runtime and a float64 evaluation give |
| `conditioning` | how far rounding may move each result |
| `judge` | whether Foresee's results are right |
| `batch` | builds many graphs as one model |
| `shrink` | makes a failing graph small |
| `journal` | the record of a run, and its summary |

`structures` stands apart: it draws the models of `random_structures.py`.

To add an operator, give it a function in `draws`, and name it in `conditioning` if it does not round.
"""
