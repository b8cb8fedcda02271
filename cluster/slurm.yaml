# python -m pipeline.run susy --cluster cluster/slurm.yaml --cache-dir /shared/cache
# On a login node. Workers run in Slurm jobs, and a job that reaches its time limit is replaced.
device: cpu
workers: 2              # in all; it sets the number of jobs
slurm:                  # one job, in the arguments of dask_jobqueue.SLURMCluster
  cores: 2              # a worker for each
  memory: 4GiB          # shared among them
  walltime: "01:00:00"
  # queue: batch
  # account: my-project
  # interface: ib0      # the network between the login node and the others
