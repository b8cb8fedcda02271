#!/usr/bin/env bash
# Make an authority and one certificate, for a cluster's scheduler, workers and runners alike.
# Whoever has key.pem can run code on that cluster.
#
#   cluster/certificates.sh [FOLDER]
set -euo pipefail
umask 077
folder=${1:-~/pipeline-tls}
mkdir "$folder"
cd "$folder"

new=(openssl req -x509 -nodes -days 825 -newkey ec -pkeyopt ec_paramgen_curve:P-256)
"${new[@]}" -subj /CN=pipeline-authority -keyout ca-key.pem -out ca.pem \
    -addext keyUsage=critical,keyCertSign
"${new[@]}" -subj /CN=pipeline -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca-key.pem \
    -addext basicConstraints=critical,CA:FALSE
rm ca-key.pem  # nothing else will ever be signed
