# Products with one row or one column. They use each word once, so packing it would not pay.


def dots(left, left_start, right, right_start, ptrdiff_t depth):
    """Sums of `depth` products of adjacent words, one from each pair of starts."""
    cdef ptrdiff_t count = len(left_start), i, k
    cdef const uint64_t* x = words_of(left, reach_of(left_start) + depth)
    cdef const uint64_t* y = words_of(right, reach_of(right_start) + depth)
    cdef const int64_t* x_start = <const int64_t*>words_of(left_start, count)
    cdef const int64_t* y_start = <const int64_t*>words_of(right_start, count)
    result = np.empty(count, np.uint64)
    cdef uint64_t* out = words_of(result, 0)
    cdef uint64_t total
    with nogil:
        for i in range(count):
            total = 0
            for k in range(depth):
                total += x[x_start[i] + k] * y[y_start[i] + k]
            out[i] = total
    return result


def row_product(cnp.ndarray row, cnp.ndarray matrix, ptrdiff_t columns):
    """A row times a matrix, which is read once and in order."""
    cdef ptrdiff_t depth = cnp.PyArray_SIZE(row), k = 0, j
    cdef const uint64_t* x = words_of(row, depth)
    cdef const uint64_t* y = words_of(matrix, depth * columns)
    result = np.zeros(columns, np.uint64)
    cdef uint64_t* out = words_of(result, 0)
    with nogil:
        while k + 4 <= depth:
            for j in range(columns):
                out[j] += (
                    x[k] * y[j] + x[k + 1] * y[columns + j]
                    + x[k + 2] * y[2 * columns + j] + x[k + 3] * y[3 * columns + j]
                )
            k, y = k + 4, y + 4 * columns
        while k < depth:
            for j in range(columns):
                out[j] += x[k] * y[j]
            k, y = k + 1, y + columns
    return result
