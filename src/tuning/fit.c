// Segmented least squares. A cost is one line while the data stays in one level of the caches, so a
// curve is cut where that pays, and each piece is fitted for the least relative error.
#include "tuning/fit.h"

// A further piece must remove this much squared error: that of one time that is 7% off.
#define PIECE_PENALTY 0.005

// Below here latency is all, and above there bandwidth.
#define LATENCY_BOUND_BYTES CCL_KIB
#define BANDWIDTH_BOUND_BYTES (16 * CCL_MIB)

#define CLIFF_SHARE 0.2

#define UNIT_LEVEL (1U << 16)

typedef struct fitted_line {
  double fixed_ps, ps_per_byte, error;
} fitted_line;

static fitted_line fit_piece(const ccl_curve *curve, uint32_t first, uint32_t last) {
  double weights = 0;
  double mean_bytes = 0;
  double mean_ps = 0;
  for (uint32_t i = first; i <= last; i++) {
    const double weight = 1 / ((double)curve->ps[i] * (double)curve->ps[i]);
    weights += weight;
    mean_bytes += weight * (double)curve->bytes[i];
    mean_ps += weight * (double)curve->ps[i];
  }
  mean_bytes /= weights;
  mean_ps /= weights;
  double spread = 0;
  double rise = 0;
  for (uint32_t i = first; i <= last; i++) {
    const double across = ((double)curve->bytes[i] - mean_bytes) / (double)curve->ps[i];
    spread += across * across;
    rise += across * (1 - mean_ps / (double)curve->ps[i]);
  }
  fitted_line line = {.ps_per_byte = rise > 0 && spread > 0 ? rise / spread : 0};
  line.fixed_ps = mean_ps - line.ps_per_byte * mean_bytes;
  for (uint32_t i = first; i <= last; i++) {
    const double miss =
        (line.fixed_ps + line.ps_per_byte * (double)curve->bytes[i]) / (double)curve->ps[i] - 1;
    line.error += miss * miss;
  }
  return line;
}

// To five figures, which is more than was measured, and within what the file can hold.
static int64_t rounded_ps(double ps) {
  const double most = CCL_TUNING_MAX_US * 1e6;
  const double magnitude = ps < 0 ? -ps : ps;
  int64_t value = (int64_t)(magnitude < most ? magnitude + 0.5 : most);
  int64_t unit = 1;
  while (value / unit >= 100000) unit *= 10;
  value = (value + unit / 2) / unit * unit;
  return ps < 0 ? -value : value;
}

static ccl_tuning_row row_of_line(ccl_tuning_row row, fitted_line line, uint64_t from_bytes,
                                  uint64_t to_bytes) {
  row.from_bytes = from_bytes;
  row.to_bytes = to_bytes;
  row.fixed_ps = rounded_ps(line.fixed_ps);
  row.ps_per_mib = (uint64_t)rounded_ps(line.ps_per_byte * (double)CCL_MIB);
  return row;
}

// Noise can make the first line so steep that it would promise the shortest calls for nothing.
static uint32_t extend_to_zero(ccl_tuning_row *rows, uint32_t count) {
  const uint64_t first_ps = ccl_row_cost_ps(rows, rows->from_bytes);
  if (rows->fixed_ps >= (int64_t)first_ps / 2) {
    rows->from_bytes = 0;
    return count;
  }
  memmove(rows + 1, rows, count * sizeof *rows);
  rows[0] = row_of_line(rows[0], (fitted_line){(double)first_ps, 0, 0}, 0, rows->from_bytes);
  return count + 1;
}

uint32_t ccl_fit_curve(const ccl_curve *curve, ccl_tuning_row pattern,
                       ccl_tuning_row rows[CCL_MAX_FITTED_SIZES + 1]) {
  // Neighbouring pieces share a size, so every gap is spanned by a line that saw both its ends.
  const uint32_t last = curve->count - 1;
  double least[CCL_MAX_FITTED_SIZES] = {0};
  uint32_t ends[CCL_MAX_FITTED_SIZES] = {0};
  for (uint32_t first = last; first-- > 0;)
    for (uint32_t end = last; end > first; end--) {
      const double cost = fit_piece(curve, first, end).error + PIECE_PENALTY + least[end];
      if (end == last || cost < least[first]) least[first] = cost, ends[first] = end;
    }
  uint32_t count = 0;
  uint32_t first = 0;
  do {
    rows[count++] = row_of_line(pattern, fit_piece(curve, first, ends[first]), curve->bytes[first],
                                curve->bytes[ends[first]]);
    first = ends[first];
  } while (first < last);

  if (curve->bytes[0] <= LATENCY_BOUND_BYTES) count = extend_to_zero(rows, count);
  const uint64_t top = curve->bytes[last];
  if (top < BANDWIDTH_BOUND_BYTES * 15 / 16) return count;
  // The last piece may be a slope between two levels, so it is the bandwidth that carries on.
  const fitted_line steady = {0, (double)ccl_row_cost_ps(&rows[count - 1], top) / (double)top, 0};
  rows[count] = row_of_line(pattern, steady, top, UINT64_MAX);
  return count + 1;
}

double ccl_curve_cliff(const ccl_curve *curve, uint32_t index) {
  if (index == 0) return 0;
  const double fall = 1 - (double)curve->bytes[index] / (double)curve->ps[index] *
                              (double)curve->ps[index - 1] / (double)curve->bytes[index - 1];
  return fall >= CLIFF_SHARE ? fall : 0;
}

// Never 0.
static uint64_t scaled_by(uint64_t value, uint64_t above, uint64_t below) {
  return ccl_max_u64((uint64_t)((ccl_wide_ps)value * above / below), 1);
}

double ccl_level_rounds(uint64_t *const *times, uint32_t rivals, uint32_t rounds) {
  uint64_t medians[CCL_MAX_RIVALS];
  uint64_t levels[CCL_MAX_TUNING_ROUNDS] = {0};
  if (!rivals || !rounds) return 0;
  for (uint32_t i = 0; i < rivals; i++)
    medians[i] = ccl_quartile(memcpy(levels, times[i], rounds * sizeof *levels), rounds, 2);
  for (uint32_t round = 0; round < rounds; round++) {
    uint64_t ratios[CCL_MAX_RIVALS];
    for (uint32_t i = 0; i < rivals; i++)
      ratios[i] = scaled_by(times[i][round], UNIT_LEVEL, medians[i]);
    levels[round] = ccl_quartile(ratios, rivals, 2);
    for (uint32_t i = 0; i < rivals; i++)
      times[i][round] = scaled_by(times[i][round], UNIT_LEVEL, levels[round]);
  }
  const uint64_t fast = ccl_quartile(levels, rounds, 1);
  const uint64_t slow = levels[rounds - 1 - (rounds - 1) / 4];
  return (double)slow / (double)fast - 1;
}

uint64_t ccl_quartile(uint64_t *values, uint32_t count, uint32_t quarters) {
  for (uint32_t i = 1; i < count; i++)
    for (uint32_t j = i; j > 0 && values[j] < values[j - 1]; j--) {
      const uint64_t later = values[j];
      values[j] = values[j - 1];
      values[j - 1] = later;
    }
  return values[(count - 1) * quarters / 4];
}
