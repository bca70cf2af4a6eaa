/* An item is one head's rows. In a cache that is kept in place, the earlier ones are where they belong already. */
const fs_int row = @inner@ * sizeof *b2;
if (@past@ > 0 && b0 != b2) __builtin_memcpy(b2 + item * @to@ * @inner@, b0 + item * @from@ * @inner@, @past@ * row);
__builtin_memcpy(b2 + (item * @to@ + @past@) * @inner@, b1 + item * @new@ * @inner@, @new@ * row);
