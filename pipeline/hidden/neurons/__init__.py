"""Each kind of neuron is one file here, with its code for the CPU and for CUDA.

`neuron.py` defines the record that such a file holds, and `settings/kinds.py` lists the files.
"""
