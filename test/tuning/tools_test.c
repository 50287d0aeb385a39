// `ccl tune` and `ccl explain`, run as a user would run them.
#include "support/folder.h"
#include "support/programs.h"

static file_name folder;
static void set_up(void) {
  folder = make_folder();
  setenv("D", folder.text, 1);
}
static void tear_down(void) { remove_folder(&folder); }
TestSuite(tuning_tools, .timeout = 600, .init = set_up, .fini = tear_down);

#define PERF CCL "perf scatter -b 1K -e 1K -n 1 -w 0"

Test(tuning_tools, tune_writes_what_perf_and_explain_then_use) {
  expect_run(CCL "tune scatter -o $D/t -b 256 -e 4K -f 4 -n 2", 0,
             "[####|100%|scatter\n|fitted| 4096 |Buffer size|speed varied by|CCL_TUNING_FILE");
  expect_run("CCL_DEBUG=info CCL_TUNING_FILE=$D/t " PERF, 0,
             "finds a section|(source: measured)|0 OK");
  expect_run("CCL_DEBUG=warn CCL_TUNING_FILE=$D/t " PERF " --ranks 3", 0,
             "finds no section|ranks=3|ccl tune|0 OK");
  cr_expect_eq(times_said("finds no section"), 1);
  expect_run("CCL_TUNING_FILE=$D/t " CCL "explain scatter 2K --arch sm_90", 0,
             "finds no section for machine sm_90|(source: model)");
  // The ranks may yet turn out to be on those GPUs.
  expect_run(
      "cp $D/t $D/g; echo machine gfx942 ranks=3 >> $D/g; CCL_DEBUG=warn CCL_TUNING_FILE=$D/g " PERF
      " --ranks 3",
      0, "0 OK");
  cr_expect_eq(times_said("finds no section"), 0);
  expect_run("CCL_TUNING_FILE=$D/t " CCL "explain scatter 2K --arch $(uname -m)", 0,
             "measured costs|* one_shot|(source: measured)");
  cr_expect_eq(times_said("one_shot "), 4);
  expect_run("CCL_TUNING_FILE=$D/none " PERF, 1, "none: cannot read the tuning file");
}

Test(tuning_tools, tune_writes_only_the_buffer_size_and_channels_that_it_has_timed) {
  expect_run(CCL "tune broadcast -o $D/t -b 1M -e 1M -n 1 --staged > /dev/null && cat $D/t", 0,
             "\nbuffer ");
  cr_expect_eq(times_said("channels="), 0);
  // A barrier and short calls say nothing of the buffer's size.
  expect_run("sed -i 's/buffer .*/buffer 48K/' $D/t; " CCL
             "tune barrier -o $D/t -n 1 > /dev/null && CCL_NCHANNELS=2 " CCL
             "tune reduce -o $D/t -b 4K -e 4K -n 1 > /dev/null && cat $D/t",
             0, "buffer 48K|cost barrier|cost reduce 4K 4K one_shot ll channels=2");
}

Test(tuning_tools, one_round_claims_no_steadiness) {
  expect_run(CCL "tune barrier -o $D/t -n 1", 0, "One round cannot tell");
  cr_expect_eq(times_said("speed varied"), 0);
}

Test(tuning_tools, explain_warns_of_a_hint_file) {
  file_in(&folder, "hints.xml",
          "<system version='1'><cpu numaid='0' arch='x86_64' vendor='AuthenticAMD'>"
          "<pci busid='0000:01:00.0'/></cpu></system>");
  expect_run(CCL "explain all_reduce 1M --topo $D/hints.xml", 0,
             "hints.xml holds only hints|Choice");
}

Test(tuning_tools, autotune_measures_again_if_its_cache_is_damaged) {
  setenv("CCL_AUTOTUNE", "1", 1);
  setenv("CCL_DEBUG", "info", 1);
  unsetenv("CCL_TUNING_CACHE");
  setenv("XDG_CACHE_HOME", folder.text, 1);
  expect_run(PERF, 0, "has measured its costs, and keeps them in|/ccl/");
  expect_run(PERF, 0, "takes its costs from");
  expect_run("for f in $D/ccl/*; do echo cost >> $f; done; " PERF " && ls $D/ccl | wc -l", 0,
             "has measured its costs|0 OK|\n1\n");
}

Test(tuning_tools, explain_lists_candidates_the_choice_and_the_bound) {
  file_in(&folder, "pair.xml",
          "<system version='2'><cpu numaid='0' arch='x86_64' vendor='AuthenticAMD'>"
          "<pci busid='0000:01:00.0' class='0x038000' link_speed='32.0 GT/s PCIe' link_width='16'>"
          "<gpu dev='0' rank='0' gcn='gfx942'><xgmi target='0000:02:00.0' count='1' "
          "tclass='0x038000'/></gpu></pci>"
          "<pci busid='0000:02:00.0' class='0x038000' link_speed='32.0 GT/s PCIe' link_width='16'>"
          "<gpu dev='1' rank='1' gcn='gfx942'><xgmi target='0000:01:00.0' count='1' "
          "tclass='0x038000'/></gpu></pci>"
          "<nic><net name='mlx5_0' dev='0' speed='100000' port='1'/></nic></cpu></system>");
  // Each GPU must send all 48 MiB over a link of 48 GB/s.
  expect_run(CCL "explain all_reduce 48M --topo $D/pair.xml", 0,
             "2 gfx942 ranks|not measured|* two_shot |too long|Choice: two_shot/direct on "
             "64|Bound:  1048.58 us");
  expect_run(CCL "explain all_reduce 64M --topo $D/pair.xml --hosts 1024 --json", 0,
             "\"ranks\": 2048|breaks the order|\"choice\": {\"algorithm\": "
             "\"hierarchical\"|\"bound_us\": 1");
  // The whole GiB crosses that link, whatever the algorithm.
  expect_run("CCL_ALGO=tree " CCL "explain broadcast 1G --topo $D/pair.xml | awk '/^Bound/ { print "
             "\"within: \" ($(NF - 3) + 0 <= 100) }'",
             0, "within: 1");
  expect_run("sed 's/<gpu.*<.gpu><.pci><pci/<\\/pci><pci/; s/<gpu.*<.gpu>//' $D/pair.xml > "
             "$D/hint.xml; " CCL "explain all_reduce 48M --topo $D/hint.xml",
             0, "Bound:  none");
  expect_run(CCL "explain all_gather 1M --arch gfx90a --staged", 0,
             "8 gfx90a|not measured|needs the peers'|Bound:  none");
  expect_run("CCL_ALGO=tree " CCL "explain reduce 1K --arch x86_64 --ranks 5", 0,
             "* tree|(source: forced)");
  expect_run(CCL "explain barrier --arch sm_90 --ranks 1", 0, "Choice: one_shot");
}

Test(tuning_tools, bad_usage_is_explained) {
  expect_run(CCL "explain all_reduce", 2, "an operation and a size");
  expect_run(CCL "explain send 1K", 2, "\"send\"|all_to_all or barrier");
  expect_run(CCL "explain reduce 1X", 2, "the size is \"1X\"");
  expect_run(CCL "explain reduce 1K --arch z80", 2, "such as gfx942");
  expect_run(CCL "explain reduce 1K --arch gfx942 --hosts 60000", 2, "60000 hosts of 8");
  expect_run(CCL "explain reduce 1K --topo $D/none", 2, "none: cannot read");
  expect_run(CCL "tune --ranks 1", 2, "--ranks is \"1\"");
  expect_run(CCL "tune -b 2M -e 1M", 2, "more than -e");
  expect_run("echo notes > $D/n; " CCL "tune -o $D/n; cat $D/n", 0, "n:1: |\nnotes\n");
}
