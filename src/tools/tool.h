// What the commands of the ccl program share.
#ifndef CCL_TOOLS_TOOL_H
#define CCL_TOOLS_TOOL_H

#include <ccl/ccl.h>

#include <limits.h>
#include <stdio.h>

enum { EXIT_USAGE = 2 };

// Returns the exit status. The first argument is the command's name.
typedef int tool_command(int count, char **arguments);
tool_command info_main;
tool_command explain_main, tune_main;
tool_command perf_main;
tool_command sched_main, status_main;
tool_command trace_main;
tool_command topo_main;

__attribute__((format(printf, 1, 2))) void complain(const char *format, ...);
bool asks_for_help(int count, char **arguments);
void print_version(void);

// arguments.c. Each complains before it returns false.
// A number whose `highest` is MAX_BYTES may end in K, M or G.
#define MAX_BYTES ((size_t)1 << 40)
bool parse_number(const char *flag, const char *text, size_t lowest, size_t highest, size_t *value);
bool parse_count(const char *flag, const char *text, size_t lowest, size_t highest, int *count);
// Of the values from `first` until `name_of` gives NULL.
bool parse_name(const char *flag, const char *text, const char *(*name_of)(int), int first,
                int *value);
// For what getopt_long returned, given options that begin with ':'.
bool is_known_option(int option, char **arguments, const char *command);

// Each is a `name_of`.
const char *collective_name(int value);
const char *algorithm_name(int value);
const char *protocol_name(int value);
const char *type_name(int value);
const char *op_name(int value);

// files.c. A plain file is replaced only once its successor is whole, and keeps its mode.
// Devices are written through. These three complain if they cannot write.
typedef struct output_file {
  FILE *file;
  const char *path;
  char target[PATH_MAX];
  char beside[PATH_MAX + 32];
} output_file;
bool open_output(const char *path, output_file *output);
bool close_output(output_file *output, bool whole);
bool write_file(const char *path, const char *text, size_t bytes);
bool is_same_file(const char *path, const char *other_path);
// Whether it is the one that open_topology reads, given the file `named` or NULL.
bool is_topology_file(const char *path, const char *named);
// With no `file`, it puts CCL_TOPO_FILE there, and completes that from the machine as a comm does.
ccl_status open_topology(ccl_topology_config *config, ccl_topology **topology);
// Also warns if times on this topology would rest on guesses.
ccl_topology_info describe_for_timing(const char *file, const ccl_topology *topology);

// text.c. The length of the control character that starts `text`, Latin-1's included, or 0.
size_t control_bytes(const char *text);
// These two turn each into '?', since a terminal would obey it.
void make_plain(char *text);
void print_plainly(const char *text);
void print_json_string(const char *text);

// bandwidth.c. Whether the larger buffer has a part for each rank.
bool has_parts(ccl_collective collective);
// What the busiest link must carry, for each byte of that buffer.
double bus_factor(ccl_collective collective, int ranks);

// lists.c
#define LIST_OF(type)       \
  struct {                  \
    type *items;            \
    size_t count, capacity; \
  }
// A new last item, zeroed. These two end the program if memory runs out.
#define LIST_ADD(list)                                                                          \
  ((list).items = (__typeof__((list).items))grow_array((void *)(list).items, (list).count,      \
                                                       &(list).capacity, sizeof *(list).items), \
   &(list).items[(list).count++])
void *grow_array(void *items, size_t count, size_t *capacity, size_t item_bytes);
void *allocate_array(size_t count, size_t item_bytes);

// tune.c: the name of a collective that has a choice of algorithm or protocol.
bool parse_tuned_collective(const char *text, ccl_collective *collective);

#endif
