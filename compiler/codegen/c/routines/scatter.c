/* An item is a group of updates, which are made in their order. */
for (fs_int update = item * @count@; update < (item + 1) * @count@; update++) {
  const fs_int target = b1[update];
  if (target < 0 || target >= @places@) continue;
  const fs_int from = update * @width@, to = target * @width@;
  @row@
}
