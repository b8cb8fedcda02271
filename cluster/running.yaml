# python -m pipeline.run workflows/susy.py --cluster cluster/running.yaml
# Join a running cluster, once it has this many workers. docs/guides/clusters.md starts one.
scheduler: tcp://127.0.0.1:8786
workers: 2
