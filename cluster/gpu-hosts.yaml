# python -m pipeline.run workflows/susy.py --cluster cluster/gpu-hosts.yaml --cache-dir /shared/cache
# Several machines, once this many GPUs have joined. docs/guides/gpu.md starts them.
device: cuda
scheduler: tcp://head:8786
workers: 8
