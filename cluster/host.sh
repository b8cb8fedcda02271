#!/usr/bin/env bash
# Start the scheduler of cluster/hosts.yaml, or this host's workers. Further options go to Dask.
#
#   cluster/host.sh scheduler head:8786          on the host named head
#   cluster/host.sh workers head:8786 --rejoin   on every other host
#
# Dask's workers end when they lose the scheduler, or are dropped by it. With --rejoin, which must
# be the first option, they are started again once all have ended, until this script is stopped.
set -euo pipefail
role=${1:?give scheduler or workers} address=${2:?give HOST:PORT of the scheduler}
shift 2
keys=${PIPELINE_TLS_DIR:-~/pipeline-tls}
tls=(--tls-ca-file "$keys/ca.pem" --tls-cert "$keys/cert.pem" --tls-key "$keys/key.pem"
    --preload pipeline.cluster.tls)

case $role in
scheduler)
    exec dask scheduler --protocol tls --host "${address%:*}" --port "${address##*:}" "${tls[@]}" \
        --dashboard-address 127.0.0.1:8787 "$@" ;;
workers)
    # Dask would have every freed block handed back to the system, which slows the tasks.
    export MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=134217728
    cores=$(env -u OMP_NUM_THREADS nproc)  # nproc would obey that variable
    start=(dask worker "tls://$address" "${tls[@]}" --nworkers "$cores" --nthreads 1
        --preload-nanny pipeline.cluster.tls --no-dashboard --dashboard-address 127.0.0.1:0)
    [ "${1:-}" = --rejoin ] || exec "${start[@]}" "$@"
    trap 'kill $! 2>/dev/null; wait; exit' INT TERM
    "${start[@]}" "${@:2}" &
    wait $!  # A failure of the first start, as from a wrong option, ends the script.
    while sleep 1; do
        "${start[@]}" "${@:2}" &
        wait $! || true
    done ;;
*)
    echo "Give scheduler or workers, not $role." >&2
    exit 2 ;;
esac
