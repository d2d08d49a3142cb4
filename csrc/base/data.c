/* Views of the caller's numbers, and the rows of sparse ones. */
#include "data.h"

#include "basics.h"

cmlp_matrix cmlp_dense(const void *values, cmlp_type type, size_t rows, size_t columns) {
    static const unsigned char sizes[] = {4, 8, 1, 1, 2, 2, 4, 4, 8, 8};
    ptrdiff_t size = (size_t)type < sizeof sizes ? sizes[type] : 0;
    return (cmlp_matrix){.values = values,
                         .type = type,
                         .rows = rows,
                         .columns = columns,
                         .row_stride = size * (ptrdiff_t)columns,
                         .column_stride = size};
}

/* Shell's sort: rows are short, and qsort may allocate. */
static void sort_entries(entry *entries, size_t count) {
    size_t gap = 1;
    while (gap < count / 3) gap = 3 * gap + 1;
    for (; gap; gap /= 3)
        for (size_t i = gap, j; i < count; i++) {
            entry moved = entries[i];
            for (j = i; j >= gap && entries[j - gap].column > moved.column; j -= gap)
                entries[j] = entries[j - gap];
            entries[j] = moved;
        }
}

static size_t add_duplicates(entry *sorted, size_t count) {
    size_t last = 0;
    for (size_t i = 1; i < count; i++) {
        if (sorted[i].column == sorted[last].column)
            sorted[last].value += sorted[i].value;
        else
            sorted[++last] = sorted[i];
    }
    return last + 1;
}

size_t cmlp_read_entries(entry *entries, size_t capacity, const cmlp_matrix *m, size_t row) {
    const cmlp_matrix own = *m; /* which the stores below cannot be suspected of changing */
    uint64_t start = sparse_index(m, m->starts, row), end = sparse_index(m, m->starts, row + 1);
    if (!HAS_SPARSE || start > end || end > m->stored || end - start > capacity) return 0;
    size_t count = (size_t)(end - start);
    bool ascending = true;
    for (size_t k = 0, at = (size_t)start, next = 0; k < count; k++, at++) {
        uint64_t column = sparse_index(&own, own.indices, at);
        if (column >= own.columns) return 0;
        ascending &= column >= next;
        next = (size_t)column + 1;
        entries[k].value = element(own.values, own.type, at);
        entries[k].column = (uint32_t)column;
    }
    if (ascending) return count;
    sort_entries(entries, count);
    return add_duplicates(entries, count);
}

bool cmlp_has_entry(const entry *entries, size_t count, uint32_t column) {
    for (size_t low = 0, high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (entries[middle].column == column) return true;
        if (entries[middle].column < column)
            low = middle + 1;
        else
            high = middle;
    }
    return false;
}
