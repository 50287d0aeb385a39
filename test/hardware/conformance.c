// Holds a built-in network to what every ccl_network must do, on this machine's own devices.
//
//   conformance tcp|verbs
//
// It takes its settings from the environment, as a comm does.
#include "transport/conformance.h"
#include "verbs/verbs.h"

#include <stdio.h>
#include <string.h>

#define LARGEST_PUT_BYTES 300000

int main(int count, char **arguments) {
  const bool verbs = count == 2 && strcmp(arguments[1], "verbs") == 0;
  if (!verbs && (count != 2 || strcmp(arguments[1], "tcp") != 0)) {
    fputs("usage: conformance tcp|verbs\n", stderr);
    return 2;
  }
  ccl_reporter reporter = {.rank = -1};
  ccl_settings settings;
  if (ccl_context_create(NULL, &reporter.context) ||
      ccl_resolve_settings(&reporter, NULL, &settings))
    return 1;
  ccl_network network = verbs ? ccl_verbs_network : ccl_tcp_network;
  network.state = &(ccl_network_setup){&reporter, &settings};
  const int failures = network_conforms(&network, &network, LARGEST_PUT_BYTES);
  printf("%s: %d failures\n", arguments[1], failures);
  ccl_context_destroy(reporter.context);
  return failures != 0;
}
