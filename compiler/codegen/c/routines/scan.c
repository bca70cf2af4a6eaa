/* An item is up to @lanes@ lines that lie side by side, which share their cache lines. */
const fs_int bundles = (@inner@ + @lanes@ - 1) / @lanes@;
const fs_int first = item % bundles * @lanes@;
const fs_int start = item / bundles * @length@ * @inner@ + first;
@total@ totals[@lanes@];
for (int lane = 0; lane < @lanes@; lane++) totals[lane] = @identity@;
for (fs_int step = 0; step < @length@; step++) {
  const fs_int at = start + (@reverse@ ? @length@ - 1 - step : step) * @inner@;
  for (int lane = 0; lane < @lanes@ && first + lane < @inner@; lane++) {
    const @total@ a = totals[lane], b = b0[at + lane];
    totals[lane] = @combined@;
    b1[at + lane] = @exclusive@ ? a : totals[lane];
  }
}
