# Matrix products modulo 2^64. Tables of offsets say where each operand's entries lie, so that
# one loop serves transposes, broadcasts and convolutions, and no patch matrix is ever stored.

cdef enum:
    # A tile of sums stays in registers. Split products need two sums for each vector.
    TILE_ROWS = 4 + 2 * (VECTOR // 64) - 2 * SPLIT_64  # 6, 2 or 4
    TILE_VECTORS = 1 + 3 * (VECTOR // 64) + SPLIT_64   # 4, 2 or 1
    PANEL = TILE_VECTORS * WORDS
    DEPTH = 256  # a tile's rows of the left operand stay in L1
    WIDTH = 128  # the packed block of the right operand stays in L2
    COPIES = 1 + SPLIT_64  # split products also read each word with its halves swapped
    THREAD_PRODUCTS = 1 << 21  # enough work to repay a thread


cdef struct Product:
    # out[b, i, j] = sum over k of
    #     left[left_batch[b] + left_row[i] + k] * right[right_batch[b] + inner[k] + column[j]]
    uint64_t* out
    const uint64_t* left
    const uint64_t* right
    const int64_t* left_batch
    const int64_t* left_row
    const int64_t* right_batch
    const int64_t* inner
    const int64_t* column
    ptrdiff_t rows, depth, columns
    ptrdiff_t bands, blocks  # of rows and of columns; a task is one of each, in one batch
    bint paired  # each word is two numbers modulo 2^32
    uint64_t* scratch


cdef inline void tile(
    uint64_t* out, ptrdiff_t stride, const uint64_t* left, const int64_t* left_row,
    const uint64_t* panel, ptrdiff_t depth, ptrdiff_t columns, bint adds, int rows, int vectors,
    bint paired,
) noexcept nogil:
    cdef vec sums[TILE_ROWS][TILE_VECTORS]
    cdef vec crosses[TILE_ROWS][TILE_VECTORS]
    cdef const uint64_t* lefts[TILE_ROWS]
    cdef vec x, total
    cdef ptrdiff_t k, size
    cdef int r, v
    cdef bint whole
    for r in range(rows):
        lefts[r] = left + left_row[r]
        for v in range(vectors):
            sums[r][v] = crosses[r][v] = zero()
    for k in range(depth):
        for r in range(rows):
            x = splat_64(lefts[r][k])
            for v in range(vectors):
                if paired:
                    sums[r][v] = add_32(sums[r][v], mul_32(x, load(panel + v * WORDS)))
                elif SPLIT_64:
                    sums[r][v] = add_64(sums[r][v], mul_low_halves(x, load(panel + v * WORDS)))
                    crosses[r][v] = add_32(
                        crosses[r][v], mul_32(x, load(panel + PANEL + v * WORDS))
                    )
                else:
                    sums[r][v] = add_64(sums[r][v], mul_64(x, load(panel + v * WORDS)))
        panel += COPIES * PANEL
    for r in range(rows):
        for v in range(vectors):
            total, x = sums[r][v], crosses[r][v]
            if SPLIT_64:
                total = add_64(total, shl_64(add_64(x, shr_u64(x, 32)), 32))
            size = 8 * (columns - v * WORDS)
            whole = v < vectors - 1 or size >= VECTOR
            if adds:
                x = load(out + v * WORDS) if whole else load_part(out + v * WORDS, size)
                total = add_32(total, x) if paired else add_64(total, x)
            if whole:
                store(out + v * WORDS, total)
            else:
                store_part(out + v * WORDS, total, size)
        out += stride


cdef inline void tile_row(
    uint64_t* out, ptrdiff_t stride, const uint64_t* left, const int64_t* at,
    const uint64_t* panel, ptrdiff_t depth, ptrdiff_t columns, bint adds, int rows, bint paired,
) noexcept nogil:
    while columns > 0:
        if columns > PANEL - WORDS:
            tile(out, stride, left, at, panel, depth, columns, adds, rows, TILE_VECTORS, paired)
        elif TILE_VECTORS == 4 and columns > 2 * WORDS:
            tile(out, stride, left, at, panel, depth, columns, adds, rows, 3, paired)
        elif TILE_VECTORS == 4 and columns > WORDS:
            tile(out, stride, left, at, panel, depth, columns, adds, rows, 2, paired)
        else:
            tile(out, stride, left, at, panel, depth, columns, adds, rows, 1, paired)
        out += PANEL
        panel += depth * COPIES * PANEL
        columns -= PANEL


cdef void pack_panel(
    uint64_t* panel, const uint64_t* right, const int64_t* inner, ptrdiff_t depth,
    const int64_t* column, ptrdiff_t columns,
) noexcept nogil:
    cdef int64_t at[PANEL]
    cdef bint adjacent[TILE_VECTORS]
    cdef const uint64_t* row
    cdef ptrdiff_t k
    cdef int j, v, vectors = (min(columns, <ptrdiff_t>PANEL) + WORDS - 1) // WORDS
    cdef vec x
    for j in range(PANEL):
        at[j] = column[min(j, columns - 1)]
    for v in range(vectors):
        adjacent[v] = True
        for j in range(1, WORDS):
            adjacent[v] &= at[v * WORDS + j] == at[v * WORDS] + j
    for k in range(depth):
        row = right + inner[k]
        for v in range(vectors):
            if adjacent[v]:
                store(panel + v * WORDS, load(row + at[v * WORDS]))
            else:
                for j in range(v * WORDS, v * WORDS + WORDS):
                    panel[j] = row[at[j]]
            if SPLIT_64:
                x = load(panel + v * WORDS)
                store(panel + PANEL + v * WORDS, or_bits(shl_64(x, 32), shr_u64(x, 32)))
        panel += COPIES * PANEL


cdef inline void product_block(
    const Product* p, ptrdiff_t task, int seat, bint paired
) noexcept nogil:
    cdef ptrdiff_t batch = task // (p.bands * p.blocks), band = task // p.blocks % p.bands
    cdef ptrdiff_t first = task % p.blocks * WIDTH
    cdef ptrdiff_t columns = min(p.columns - first, <ptrdiff_t>WIDTH)
    cdef ptrdiff_t top = p.rows * band // p.bands, bottom = p.rows * (band + 1) // p.bands
    cdef ptrdiff_t pieces = (p.depth + DEPTH - 1) // DEPTH, piece, k, depth, i, j
    cdef uint64_t* packed = p.scratch + seat * DEPTH * WIDTH * COPIES
    cdef uint64_t* out = p.out + batch * p.rows * p.columns + first
    cdef const uint64_t* left
    for piece in range(pieces):
        k = p.depth * piece // pieces
        depth = p.depth * (piece + 1) // pieces - k
        for j in range((columns + PANEL - 1) // PANEL):
            pack_panel(
                packed + j * depth * COPIES * PANEL, p.right + p.right_batch[batch], p.inner + k,
                depth, p.column + first + j * PANEL, columns - j * PANEL,
            )
        left, i = p.left + p.left_batch[batch] + k, top
        while i + TILE_ROWS <= bottom:
            tile_row(
                out + i * p.columns, p.columns, left, p.left_row + i, packed, depth, columns,
                piece > 0, TILE_ROWS, paired,
            )
            i += TILE_ROWS
        while i < bottom:
            tile_row(
                out + i * p.columns, p.columns, left, p.left_row + i, packed, depth, columns,
                piece > 0, 1, paired,
            )
            i += 1


cdef void product_task(void* argument, ptrdiff_t task, int seat) noexcept nogil:
    cdef const Product* p = <const Product*>argument
    if p.paired:
        product_block(p, task, seat, True)
    else:
        product_block(p, task, seat, False)


cdef ptrdiff_t reach_of(cnp.ndarray table) except -1:
    cdef const int64_t* offsets = <const int64_t*>data_of(table, 8, 1)
    cdef ptrdiff_t i, low = 0, high = 0
    for i in range(cnp.PyArray_SIZE(table)):
        low, high = min(low, offsets[i]), max(high, offsets[i])
    if low < 0:
        raise ValueError("a ring product's offsets must not be negative")
    return high


def gemm(
    left, left_batch, left_row, right, right_batch, inner, column, int threads, bint paired=False
):
    """The array that `Product` describes, of shape (batches, rows, columns)."""
    cdef Product p
    cdef ptrdiff_t batches = len(left_batch)
    p.rows, p.depth, p.columns = len(left_row), len(inner), len(column)
    p.paired = paired
    p.left = words_of(left, reach_of(left_batch) + reach_of(left_row) + p.depth)
    p.right = words_of(right, reach_of(right_batch) + reach_of(inner) + reach_of(column) + 1)
    p.left_batch = <const int64_t*>words_of(left_batch, batches)
    p.right_batch = <const int64_t*>words_of(right_batch, batches)
    p.left_row = <const int64_t*>words_of(left_row, p.rows)
    p.inner = <const int64_t*>words_of(inner, p.depth)
    p.column = <const int64_t*>words_of(column, p.columns)
    out = np.empty((batches, p.rows, p.columns), np.uint64)
    p.out = words_of(out, 0)

    cdef double worth = <double>batches * p.rows * p.depth * p.columns / THREAD_PRODUCTS
    threads = min(threads or default_threads(), <int>MAX_THREADS)
    threads = <int>max(min(<double>threads, worth), 1.0)
    p.blocks = (p.columns + WIDTH - 1) // WIDTH
    p.bands = 1 if threads == 1 else min((2 * threads - 1) // (batches * p.blocks) + 1, p.rows)
    scratch = np.empty(threads * DEPTH * WIDTH * COPIES + 8, np.uint64)
    p.scratch = <uint64_t*>((<uintptr_t>words_of(scratch, 0) + 63) & ~<uintptr_t>63)
    with nogil:
        run_tasks(product_task, &p, batches * p.bands * p.blocks, threads)
    return out
