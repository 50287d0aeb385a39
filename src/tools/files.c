// The files that commands read and write.
#include "tools/tool.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool open_output(const char *path, output_file *output) {
  *output = (output_file){.path = path};
  // A link's target is replaced, unless the link stands for a descriptor, as /dev/stdout does.
  if (!strncmp(path, "/dev/", 5) || !strncmp(path, "/proc/", 6) || !realpath(path, output->target))
    snprintf(output->target, sizeof output->target, "%s", path);
  struct stat old;
  const bool exists = lstat(output->target, &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    output->file = fopen(path, "we");
  } else {
    snprintf(output->beside, sizeof output->beside, "%s.%d.part", output->target, (int)getpid());
    output->file = fopen(output->beside, "wxe");
    // Some file systems have no modes, so this may fail.
    if (output->file && exists) (void)fchmod(fileno(output->file), old.st_mode & 0777);
  }
  if (!output->file) complain("cannot write %s: %s", path, strerror(errno));
  return output->file != NULL;
}

bool close_output(output_file *output, bool whole) {
  const bool replaces = *output->beside;
  bool written = !ferror(output->file);
  written = fclose(output->file) == 0 && written;
  if (written && whole && replaces) written = rename(output->beside, output->target) == 0;
  if (!written) complain("cannot write %s: %s", output->path, strerror(errno));
  if (replaces && !(written && whole)) unlink(output->beside);
  return written && whole;
}

bool write_file(const char *path, const char *text, size_t bytes) {
  output_file output;
  return open_output(path, &output) &&
         close_output(&output, fwrite(text, 1, bytes, output.file) == bytes);
}

bool is_same_file(const char *path, const char *other_path) {
  struct stat one;
  struct stat other;
  return stat(path, &one) == 0 && stat(other_path, &other) == 0 && S_ISREG(one.st_mode) &&
         one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

bool is_topology_file(const char *path, const char *named) {
  if (!named) named = getenv("CCL_TOPO_FILE");
  return named && is_same_file(path, named);
}

ccl_status open_topology(ccl_topology_config *config, ccl_topology **topology) {
  const char *const variable = getenv("CCL_TOPO_FILE");
  if (!config->file && variable && *variable) {
    config->file = variable;
    if (!config->root) config->root = "/";
  }
  return ccl_topology_create(config, topology);
}

ccl_topology_info describe_for_timing(const char *file, const ccl_topology *topology) {
  ccl_topology_info info = {.size = sizeof info};
  if (ccl_topology_describe(topology, &info) == CCL_SUCCESS && info.guessed)
    complain("warning: %s holds only hints, so its GPU links and NIC speeds are unknown, and the "
             "times rest on guesses",
             file ? file : "the topology");
  return info;
}
