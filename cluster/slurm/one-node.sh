#!/usr/bin/env bash
# Run a command beside a private Slurm of one node, to try the Slurm files without a cluster.
# It needs root and Debian's slurm-wlm and munge, and it touches none of their own files.
#
#   cluster/slurm/one-node.sh sbatch --wait cluster/slurm/job.sbatch susy --data susy-synthetic
set -euo pipefail
# Slurm's daemons listen on the address of this host's name, whatever address they are called at.
read -r address _ < <(getent ahostsv4 "$(hostname)")
if [[ $address != 127.* ]]; then
    echo "Slurm would listen on $address. Give $(hostname) a loopback address in /etc/hosts." >&2
    exit 1
fi
state=$(mktemp -d)
chmod 755 "$state"
mkdir "$state/control" "$state/node"
export SLURM_CONF=$state/slurm.conf
host=$(hostname -s)

cat >"$SLURM_CONF" <<CONF
ClusterName=one-node
SlurmctldHost=$host($address)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
# A job that is queued again waits for its old credential to expire.
AuthInfo=socket=$state/munge.socket,cred_expire=10
StateSaveLocation=$state/control
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/control.pid
SlurmdPidFile=$state/node.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SchedulerParameters=sched_interval=2
EnforcePartLimits=ALL
$(slurmd -C | grep NodeName) NodeAddr=$address
PartitionName=all Nodes=ALL Default=YES MaxTime=INFINITE State=UP
CONF

stop() {
    timeout 20 scancel --me || true
    for _ in {1..60}; do [ -n "$(timeout 20 squeue --noheader)" ] && sleep 1 || break; done
    kill $(jobs -p) || true
    wait
    rm -r "$state"
}
trap stop EXIT

mungekey --create --keyfile "$state/munge.key"
munged --foreground --force --key-file "$state/munge.key" --socket "$state/munge.socket" \
    --pid-file "$state/munge.pid" --seed-file "$state/munge.seed" 2>>"$state/log" &
for _ in {1..50}; do [ -S "$state/munge.socket" ] || sleep 0.1; done
slurmctld -D 2>>"$state/log" &
slurmd -D 2>>"$state/log" &

until [ "$(sinfo --noheader --format=%t 2>/dev/null)" = idle ]; do
    if [ $SECONDS -gt 60 ]; then
        cat "$state/log" >&2
        echo "Slurm did not start. Its log is above." >&2
        exit 1
    fi
    sleep 0.5
done
"$@"
