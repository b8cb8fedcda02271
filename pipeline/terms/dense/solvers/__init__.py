"""Each solver finds the dense layer's coefficients in its own way, and is one file here.

`solver.py` defines the record that such a file holds, and `settings/kinds.py` lists the files.
`train.py` draws the layer and calls a solver. `summarise.py` has the passes that several share.
"""
