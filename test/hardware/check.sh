#!/bin/sh
# Runs the suites and benchmarks that need real hardware, and writes one report.
# `make hardware-check` builds what this needs, and docs/development.md has its variables.
set -u
report=$BUILD/hardware-report.md
work=$(mktemp -d)
ccl=$BUILD/bin/ccl
failed=0 running='' finished=''
: "${CCL_TIMEOUT_MS:=60000}" "${STEP_SECONDS:=1800}" "${ONLY:=}" "${LAUNCHER:=}" "${PEER:=}"
export CCL_TIMEOUT_MS

conclude() {
  echo "| $1 | $2 |" >> "$work/summary"
  echo "$1: $2"
}

keep_output() {
  { printf '\n## %s\n\n    $ %s\n' "$title" "$command" && sed 's/^/    /' "$work/output"; } >> "$work/details"
}

# It runs however the check ends, so that a job's time limit or Ctrl-C loses no finished step.
write_report() {
  trap '' HUP INT TERM PIPE
  if [ -n "$running" ]; then
    kill "$running" 2> /dev/null
    wait "$running" 2> /dev/null
    keep_output
    conclude "$title" "**interrupted**"
  fi
  [ -n "$finished" ] || conclude "Later steps" "**not run**: the check was interrupted"
  {
    printf '# %s\n\n%s, %s\n\n| Step | Result |\n|---|---|\n' "$("$ccl" --version)" "$(uname -srm)" "$(date -u +%F)"
    cat "$work/summary" "$work/details"
  } > "$report"
  rm -rf "$work"
  echo "The report is $report"
}

# step TITLE WHY_NOT COMMAND...: runs the command, unless there is a reason not to. Its status 77
# is a skip, and its last line the reason.
step() {
  title=$1 obstacle=$2
  shift 2
  case $title in *"$ONLY"*) ;; *) return ;; esac
  if [ -n "$obstacle" ]; then
    conclude "$title" "skipped: $obstacle"
    return
  fi
  command=$*
  # The shell would hold a signal back until a command in the foreground had ended.
  timeout -k 10 "$STEP_SECONDS" "$@" > "$work/output" 2>&1 < /dev/null &
  running=$!
  wait "$running"
  status=$? running=''
  keep_output
  [ $status = 77 ] && conclude "$title" "skipped: $(tail -n 1 "$work/output")" && return
  # A suite that finds no GPU skips all its tests, and succeeds.
  [ $status = 0 ] && grep -q '^0 passed' "$work/output" && status='0, but no test ran'
  [ "$status" = 0 ] && conclude "$title" passed && return
  failed=1
  conclude "$title" "**failed**, with status $status"
}

no_gpu='' no_rdma='' no_peer='' no_launcher='' no_json=''
[ "$GPU" != none ] && [ "$GPU" = "$GPU_PRESENT" ] || no_gpu="no GPU, or no compiler for it"
[ "$VERBS" = 1 ] && grep -qs ACTIVE /sys/class/infiniband/*/ports/*/state || no_rdma="no active RDMA port"
[ "$JSON" = 1 ] || no_json="ccl is built without Jansson"
[ -n "$LAUNCHER" ] || no_launcher="LAUNCHER is not set"
case $GPU in hip) name=librccl.so.1 ;; *) name=libnccl.so.2 ;; esac
[ -n "$PEER" ] || PEER=$({ PATH=$PATH:/sbin ldconfig -p | sed 's/.*=> //'; ls /opt/rocm/lib/$name; } 2> /dev/null | grep -m 1 "/$name\$")
[ -n "$PEER" ] || no_peer="no $name; name one in PEER"
gpus=$({ grep -ls 'simd_count [1-9]' /sys/class/kfd/kfd/topology/nodes/*/properties; ls -d /dev/nvidia[0-9]*; } 2> /dev/null | wc -l)
# Processes that share a GPU would take turns on it.
ranks="--ranks $gpus"
[ "$gpus" -ge 2 ] || ranks="--ranks 2 --threads"
sweep='-b 1K -e 256M -f 4'
on_gpu=--gpu
[ -z "$no_gpu" ] || on_gpu=''

: > "$work/summary"
: > "$work/details"
trap write_report EXIT
trap 'exit 130' HUP INT TERM PIPE
# shellcheck disable=SC2086
{
  step "Machine" "" "$ccl" info
  step "Topology" "$no_gpu" "$ccl" topo
  step "GPU suite" "$no_gpu" "$BUILD/test/gpu"
  step "Fused kernels" "$no_gpu" "$BUILD/test/fusion"
  for operation in all_reduce reduce_scatter all_gather broadcast all_to_all send_receive; do
    step "GPU sweep of $operation" "$no_gpu" "$ccl" perf $operation --gpu $ranks $sweep -G 3
  done
  step "Beside $name" "${no_gpu:-$no_peer}" "$BUILD/test/peer" "$BUILD/compat/lib/$name" "$PEER"
  step "Fused norm, with all ranks on GPU 0, beside ccl's drop-in" "$no_gpu" "$BUILD/test/bench_rms_norm" "$BUILD/compat/lib/$name" 2 4 8
  step "Doorbell" "$no_gpu" "$BUILD/test/doorbell" $((gpus < 2 ? 2 : gpus))
  step "Tuning" "$no_gpu" "$BUILD/test/tuning" gpu $((gpus < 2 ? 2 : gpus))
  step "Tracing" "${no_gpu:-$no_json}" "$BUILD/test/trace" gpu
  for transport in shm tcp verbs; do
    obstacle=''
    [ $transport != verbs ] || obstacle=$no_rdma
    over="env CCL_TRANSPORTS=$transport CCL_SOCKET_IFNAME=lo"
    [ $transport = shm ] || step "Conformance of $transport" "$obstacle" $over "$BUILD/test/conformance" $transport
    step "Every type and operator over $transport" "$obstacle" $over "$ccl" perf all_reduce --ranks 3 -b 100 -e 1M -f 100 -n 1 -w 0 -d all -o all
    step "Host sweep over $transport" "$obstacle" $over "$ccl" perf all_reduce --ranks 2 -b 1K -e 16M -f 4
    [ $transport = shm ] || step "GPU sweep over $transport" "${no_gpu:-$obstacle}" $over "$ccl" perf all_reduce --gpu $ranks $sweep
  done
  for operation in all_reduce all_gather all_to_all; do
    step "Sweep of $operation between hosts" "$no_launcher" $LAUNCHER "$(realpath "$ccl")" perf $operation $on_gpu $sweep
  done
}
finished=yes
exit $failed
