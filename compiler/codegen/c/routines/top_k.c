/* An item is a row. Its output is a heap of positions with the worst on top, and in the end is sorted in place. */
const fs_int row = item * @length@, heap = item * @count@;
fs_int unordered = @count@ / 2, unseen = @count@, size = @count@;
for (fs_int n = 0; n < @count@; n++) b1[heap + n] = n;
for (;;) {
  /* Each turn picks a position and a place, and then lets the position sink from there. */
  fs_int place = 0, position;
  if (unordered > 0) {
    place = --unordered;
    position = b1[heap + place];
  } else {
    const @element@ worst = b0[row + b1[heap]];
    while (unseen < @length@ && !@beats@(b0[row + unseen], worst)) unseen++;
    if (unseen < @length@) {
      position = unseen++;
    } else if (size > 1) {
      position = b1[heap + --size];
      b1[heap + size] = b1[heap];
    } else {
      break;
    }
  }
  for (fs_int child = 2 * place + 1; child < size; child = 2 * place + 1) {
    fs_int worse = b1[heap + child];
    const fs_int other = child + 1 < size ? b1[heap + child + 1] : worse;
    if (FS_PRECEDES(@beats@, b0[row + worse], worse, b0[row + other], other)) {
      worse = other;
      child++;
    }
    if (!FS_PRECEDES(@beats@, b0[row + position], position, b0[row + worse], worse)) break;
    b1[heap + place] = worse;
    place = child;
  }
  b1[heap + place] = position;
}
