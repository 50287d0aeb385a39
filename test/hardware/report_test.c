// The report of the hardware check, with a script in the place of ccl.
#include "support/folder.h"
#include "support/programs.h"

static file_name folder;

// Its step "Machine" passes, and "Every type and operator over shm" runs $SECOND_STEP.
static void begin(void) {
  folder = make_folder();
  setenv("BUILD", folder.text, 1);
  file_in(&folder, "ccl",
          "#!/bin/sh\ncase $1 in\n--version) echo stand-in ;;\ninfo) echo first output ;;\n"
          "*) echo second output; eval \"$SECOND_STEP\" ;;\nesac\n");
  expect_run("cd $BUILD && mkdir bin scratch && chmod +x ccl && mv ccl bin", 0, "");
}

static void end(void) { remove_folder(&folder); }

TestSuite(hardware_report, .timeout = 60, .init = begin, .fini = end);

// The shell leaves its process id where a step can find it, and then becomes the check.
#define CHECK_HARDWARE                                                              \
  "TMPDIR=$BUILD/scratch GPU=none GPU_PRESENT=none VERBS=0 JSON=0 LAUNCHER= PEER= " \
  "env --default-signal sh -c 'export CHECKER=$$; exec sh test/hardware/check.sh'"
#define READ_REPORT "rmdir $BUILD/scratch && cat $BUILD/hardware-report.md"

Test(hardware_report, tells_each_steps_verdict) {
  expect_run("ONLY=i SECOND_STEP= " CHECK_HARDWARE, 0, "Machine: passed|GPU suite: skipped");
  expect_run("ONLY=shm SECOND_STEP='exit 77' " CHECK_HARDWARE, 0, "skipped: second output");
  expect_run("ONLY=shm SECOND_STEP='exit 3' " CHECK_HARDWARE, 1, "The report is");
  expect_run(READ_REPORT, 0, "# stand-in|**failed**, with status 3|    second output");
  cr_expect_eq(times_said("**failed**"), 2);
  cr_expect_eq(times_said("interrupted"), 0);
}

Test(hardware_report, keeps_what_ran_before_a_signal) {
  static const char *const signals[] = {"HUP", "INT", "TERM"};
  for (size_t i = 0; i < LENGTH(signals); i++) {
    setenv("SIGNAL", signals[i], 1);
    expect_run("mkdir -p $BUILD/scratch; ONLY= SECOND_STEP='echo $$ > $BUILD/step; sleep 0.1; "
               "kill -$SIGNAL $CHECKER; exec sleep 100' " CHECK_HARDWARE,
               130, "The report is");
    expect_run(READ_REPORT, 0, "passed|first output|over shm|**interrupted**|second output");
    cr_expect_eq(times_said("Host sweep"), 0);
    expect_run("test -d /proc/$(cat $BUILD/step)", 1, "");
  }
}

// Ctrl-C also ends a `tee` that reads the check's output.
Test(hardware_report, outlives_its_reader) {
  expect_run("ONLY= SECOND_STEP='until test -e $BUILD/unread; do sleep 0.01; done' " CHECK_HARDWARE
             " | { head -n 1; exec <&-; touch $BUILD/unread; }",
             0, "Machine: passed");
  expect_run(READ_REPORT, 0, "first output|Later steps|the check was interrupted");
}
