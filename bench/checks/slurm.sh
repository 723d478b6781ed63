#!/usr/bin/env bash
# Starts Slurm with two nodes on this machine, and submits the script that is named. It takes ports and the
# host's name, so run it as root under `unshare --net --uts --pid --fork --mount-proc`.
set -euo pipefail

ip link set lo up
# Without an address beside loopback's, Slurm's lookups find none.
ip address add 10.0.0.1/24 dev lo
hostname localhost
mkdir state node1 node2
export SLURM_CONF=$PWD/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=check
SlurmctldHost=localhost
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MailProg=/bin/true
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/%n
SlurmctldPidFile=$PWD/state/pid
SlurmdPidFile=$PWD/%n/pid
SlurmctldLogFile=$PWD/state/log
SlurmdLogFile=$PWD/%n/log
NodeName=node1 NodeHostname=localhost Port=17001
NodeName=node2 NodeHostname=localhost Port=17002
PartitionName=all Nodes=ALL Default=YES
END
slurmctld
for node in node1 node2; do slurmd -N $node; done
timeout 120 sbatch --wait --nodes 2 --output plan.txt "$1"
