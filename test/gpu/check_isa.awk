# Reads the notes and the disassembly of AMD code objects.
#
#   bulk     The most 128-bit accesses in a loop that has none under 64 bits. A tuned kernel must
#            have such a loop. A generic kernel shares its loops with ragged edges.
#   flags    System-scope loads. A kernel that waits must have some, and none has an access or
#            fence of a narrower scope.
#   scratch  Bytes of private memory, which must be 0. The exception is the group kernel, which calls
#            a function for each route. Those have rows too, and may only save registers on entry.

function hex(text,  value, i) {
  for (i = 1; i <= length(text); i++) value = 16 * value + index("0123456789abcdef", tolower(substr(text, i, 1))) - 1
  return value
}

function here() {
  match($0, /\/\/ [0-9A-F]+/)
  return hex(substr($0, RSTART + 3, RLENGTH - 3)) - start
}

function begin_kernel(name, address) {
  kernel = name
  if (match(name, /ccl_route_[a-z0-9_]+/)) {
    kernel = substr(name, RSTART, RLENGTH)
    scratch[kernel] = vgprs[kernel] = 0
  }
  calls = (kernel ~ /^ccl_(route_|run_group)/)
  branched = spills = 0
  start = address
  accesses = bulk = loop_end = flags = lines = releases = acquires = 0
  fault = ""
}

function end_kernel() {
  if (!(kernel in scratch)) return
  if (kernel ~ /float|copy_|transfers/ && !bulk) fault = fault " no 128-bit loop;"
  if (kernel ~ /ll128/ && !lines) fault = fault " no system-scope line load;"
  if (!flags && kernel !~ /^ccl_(spill_group|end_escort|read_clock|store_time)$/) fault = fault " no system-scope load;"
  if (kernel ~ /simple|direct/ && !(releases && acquires)) fault = fault " no system fence;"
  if (calls ? spills : scratch[kernel]) fault = fault " scratch;"
  printf "%-7s %-34s %5d %5d %7d %5d  %s\n", target, kernel, bulk, flags, scratch[kernel], vgprs[kernel], fault ? "FAIL:" fault : "ok"
  rows++
  failures += (fault != "")
  kernel = ""
}

# Counts from `from` to here, or gives -1 for a narrow access.
# LL's slots are 64-bit words, so only the users' side of its loops is wider.
function bulk_accesses(from,  i, loads, stores) {
  for (i = accesses; i > 0 && places[i] >= from; i--) {
    if (kinds[i] !~ /dwordx[24]/) return -1
    loads += (kinds[i] ~ /load_dwordx4/)
    stores += (kinds[i] ~ /store_dwordx4/)
  }
  return (loads && stores) || kernel ~ /_ll_/ ? loads + stores : 0
}

BEGIN { printf "%-7s %-34s %5s %5s %7s %5s\n", "target", "kernel", "bulk", "flags", "scratch", "vgprs" }
$1 == "target" { end_kernel(); target = $2; old = (target == "gfx90a") }
$1 == ".name:" { noted = $2 }
$1 == ".private_segment_fixed_size:" { scratch[noted] = $2 + 0 }
$1 == ".vgpr_count:" { vgprs[noted] = $2 }
/^[0-9a-f]+ <.*>:$/ { end_kernel(); begin_kernel(substr($2, 2, length($2) - 3), hex($1)) }

$1 ~ /^global_(load|store)/ {
  places[++accesses] = here()
  kinds[accesses] = $1
  system_scope = old ? / glc/ : / sc0 sc1/
  if (system_scope && $1 ~ /load/) flags++
  if (system_scope && $1 ~ /load_dwordx4/) lines++
  if (/ (nt|slc) / || (!system_scope && / sc[01] /)) fault = " an access of narrower scope;"
}
$1 ~ /^(scratch|buffer)_store/ { spills += branched }
$1 ~ /^s_c?branch/ { branched = 1 }
$1 ~ /^buffer_(wbl2|inv)/ {
  if (!old && !/ sc0 sc1/) fault = " a fence of narrower scope;"
  if ($1 ~ /wbl2/) releases++
  else acquires++
}
# A compiler may lay a loop out as several backward branches that overlap.
$1 ~ /^s_c?branch/ && match($0, /\+0x[0-9a-f]+>/) {
  from = hex(substr($0, RSTART + 3, RLENGTH - 4))
  if (from > here() || bulk_accesses(from) < 0) next
  if (from > loop_end || from < loop_start) loop_start = from
  loop_end = here()
  found = bulk_accesses(loop_start)
  if (found > bulk) bulk = found
}

END {
  end_kernel()
  printf "%d kernels checked, %d with faults\n", rows, failures
  exit failures || !rows
}
