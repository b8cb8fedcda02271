# python -m pipeline.run susy --cluster cluster/hosts.yaml --cache-dir /shared/cache
# A scheduler with workers on several hosts, over TLS. cluster/host.sh starts them.
scheduler: tls://head:8786
workers: 16     # to wait for,
wait: 300       # for at most so many seconds
tls:            # from cluster/certificates.sh. A relative path starts from this file
  ca_file: ~/pipeline-tls/ca.pem
  cert: ~/pipeline-tls/cert.pem
  key: ~/pipeline-tls/key.pem
